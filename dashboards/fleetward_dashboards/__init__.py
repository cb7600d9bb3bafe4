"""The Streamlit dashboard. It knows the daemon only through the read and control API.

Streamlit renders Markdown in most places, remote images included. So whatever an agent wrote, or
named, goes only into `st.text`, `st.code`, a select box, or a table or chart of this package's.
"""
