runs: outputs
out: null
overwrite: false
x: null # a swept key to plot the scores against
names: null # SOLVER: its name in figures and tables
size: null # a width or [width, height], in inches
style: null # matplotlib's: a name, a file, or a list of them
