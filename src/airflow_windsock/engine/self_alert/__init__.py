"""The self-alert notifies people when Windsock cannot do its job, and again when it has recovered."""
