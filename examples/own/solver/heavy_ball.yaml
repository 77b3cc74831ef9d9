_target_: own.HeavyBall
depth: ${depth}
inertia: 0.5
