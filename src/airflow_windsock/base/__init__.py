"""Holds small general tools that import nothing else of Windsock."""
