"""This package builds the data that the pages and API show, limited to what the user may see."""
