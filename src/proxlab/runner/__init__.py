"""Run jobs: time them, trace them, write their files, log them.

One command is a launch, of one job or many (`spec`). `sweep` hands each job to a worker: this process, a
joblib process or a cluster's node. There a `supervisor` starts a `child` process, in which `job.execute`
does the work. The child may die at any moment, so the supervisor holds the lock on the job's `folder`,
writes result.json and logs to wandb (`tracking`). The two talk through a `link`.
"""
