_target_: toys.Shrink
depth: ${depth}
default_depth: 4
fault: null
