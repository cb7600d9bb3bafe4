"""The page. Streamlit runs this file as a script, once for each visit and each click."""

import hmac

import streamlit as st

from fleetward_core.client import DaemonClient
from fleetward_core.errors import FleetwardError
from fleetward_core.home import Home
from fleetward_dashboards import sections

_REFRESH_S = 2
_INCIDENTS_SHOWN = 200


def is_admitted(home: Home) -> bool:
    def is_token(given: str) -> bool:
        return hmac.compare_digest(given.strip().encode(), home.token().encode())

    in_address = st.query_params.get("token", "")
    if is_token(in_address):
        return True
    typed = st.text_input("Token", type="password")
    if is_token(typed):
        st.query_params["token"] = typed.strip()
        st.rerun()
    st.caption("Open the address that `fleetward up` printed, or paste its home's `token` file.")
    if typed or in_address:
        st.error("That is not the token.")
    return False


@st.fragment(run_every=_REFRESH_S)
def live(home: Home) -> None:
    try:
        client = DaemonClient.find(home)
        if client is None:
            raise FleetwardError("start it with `fleetward up`")
        about, fleet = client.about(), client.status()
        incidents, kpis = client.incidents(_INCIDENTS_SHOWN), client.kpis()
    except FleetwardError as error:
        st.error("The daemon is not answering, so nothing is being watched.")
        st.text(str(error))
        return
    sections.summary(client, about, fleet)
    sections.needs_you(client, incidents)
    sections.kpis(kpis)
    sections.fleet(fleet, about)
    sections.incidents(incidents)


st.set_page_config(page_title="fleetward", layout="wide")
st.html("<style>.block-container {padding-top: 2.5rem}</style>")
st.header("fleetward", anchor=False)
if is_admitted(Home.locate()):
    live(Home.locate())
