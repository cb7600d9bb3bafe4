"""The Streamlit dashboard. It knows the daemon only through the read and control API."""
