"""What the pages and the API show, as plain values. Each view holds only what its viewer may see."""
