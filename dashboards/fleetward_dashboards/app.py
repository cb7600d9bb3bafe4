"""The dashboard's entry point. Streamlit runs it as a script on each visit and each click."""

from pathlib import Path

import streamlit as st

from fleetward_core.text import use_time_zone
from fleetward_dashboards import layout, login
from fleetward_dashboards.links import register
from fleetward_dashboards.session import viewer_zone
from fleetward_dashboards.tabs import TABS

use_time_zone(viewer_zone)
st.set_page_config(
    page_title="fleetward", page_icon=Path(__file__).with_name("icon.svg"), layout="wide"
)
st.html(Path(__file__).with_name("style.css"))
st.html(Path(__file__).with_name("conversation.css"))
st.logo(str(Path(__file__).with_name("icon.svg")))
page = st.navigation(register({tab.path: layout.page_of(tab) for tab in TABS}), position="top")
if login.is_logged_in():
    page.run()
