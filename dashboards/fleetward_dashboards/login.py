"""Asks for the token once for each browser, and keeps it out of the links that people share."""

import hmac

import streamlit as st

from fleetward_core.home import Home

# Not a cookie, which the browser would also send to every other port of this machine.
_KEY_RING = """
export default function ({ data, setStateValue }) {
  if (data) localStorage.setItem("fleetward-token", data);
  else setStateValue("token", localStorage.getItem("fleetward-token") ?? "");
}
"""
_key_ring = st.components.v2.component("fleetward_key_ring", js=_KEY_RING)


def is_admitted() -> bool:
    token = Home.locate().token()
    given = st.query_params.pop("token", "").strip() or st.session_state.get("typed", "").strip()
    kept = (st.session_state.get("key-ring") or {}).get("token")
    for offered in (given, kept or "", st.session_state.get("admitted_with", "")):
        if hmac.compare_digest(offered.encode(), token.encode()):
            st.session_state["admitted_with"] = token
            _key_ring(key="key-ring", data=token, on_token_change=lambda: None)
            return True
    _key_ring(key="key-ring", on_token_change=lambda: None)
    st.session_state["refused"] = st.session_state.get("refused") or bool(given)
    if kept is not None:  # the browser has answered
        st.text_input("Token", type="password", key="typed", width=480)
        st.caption("Open the address that fleetward printed, or paste its home's `token` file.")
        if st.session_state["refused"]:
            st.error("That is not the token.", width=480)
    return False
