"""Run jobs: time them, trace them, write their files, log them.

`sweep` hands each `spec.Job` to a worker. There a `supervisor` owns the job's `folder` and its `tracking`,
while `job.execute` does the work in a `child` process that may die at any moment.
"""
