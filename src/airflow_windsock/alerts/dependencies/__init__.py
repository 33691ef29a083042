"""What each DAG waits for, why it is held up, and whether it will meet its deadline.

`graph` has the links that DAG files declare, and `state` how their runs stand. `estimator` follows those
links to an expected finish and a chain of steps, and `forecast` compares that finish with a deadline.
"""
