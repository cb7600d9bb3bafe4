"""The Streamlit dashboard. It reaches the daemon only through the read and control API.

Streamlit renders Markdown in most places, remote images included. So text and names from agents
go only into `st.text`, `st.code`, a select box, or this package's own tables and charts.
"""
