# @package solver
default_depth: 120 # on ta over 60°, the MCC is 0.848 here and 0.835 after 300 steps
