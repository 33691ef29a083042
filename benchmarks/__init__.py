"""What Windsock costs, beside its peers. docs/performance.md gives the method."""
