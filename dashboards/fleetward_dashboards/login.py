"""The login form. It asks each browser for the token once, and removes the token from the URL."""

import hmac

import streamlit as st

from fleetward_core.home import Home

# localStorage, because the browser would send a cookie to every other port of this machine too.
_TOKEN_STORAGE = """
export default function ({ data, setStateValue }) {
  if (data) localStorage.setItem("fleetward-token", data);
  else setStateValue("token", localStorage.getItem("fleetward-token") ?? "");
}
"""
_token_storage = st.components.v2.component("fleetward_token_storage", js=_TOKEN_STORAGE)


def is_logged_in() -> bool:
    token = Home.locate().token()
    given = st.query_params.pop("token", "").strip() or st.session_state.get("typed", "").strip()
    stored = (st.session_state.get("token-storage") or {}).get("token")
    for offered in (given, stored or "", st.session_state.get("accepted_token", "")):
        if hmac.compare_digest(offered.encode(), token.encode()):
            st.session_state["accepted_token"] = token
            _token_storage(key="token-storage", data=token, on_token_change=lambda: None)
            return True
    _token_storage(key="token-storage", on_token_change=lambda: None)
    st.session_state["refused"] = st.session_state.get("refused") or bool(given)
    if stored is not None:  # the browser has reported what it has stored
        st.text_input("Token", type="password", key="typed", width=480)
        st.caption("Open the address that fleetward printed, or paste its home's `token` file.")
        if st.session_state["refused"]:
            st.error("That is not the token.", width=480)
    return False
