"""What Windsock costs, beside its peers. docs/explanation/performance.md gives the method."""
