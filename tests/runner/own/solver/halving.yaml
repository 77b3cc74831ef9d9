_target_: toys.Halving
depth: ${depth}
