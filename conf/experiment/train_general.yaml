# @package _global_
# The recipe of the shipped model `general`. Its model card names what data.path should hold.
defaults:
  - override /data: mixed
  - override /solver: ffpn_general

data:
  size: 128
  views: 30
  # The patients of the benchmark's test images.
  exclude: [TCGA-17-Z017, TCGA-17-Z029, TCGA-17-Z052, TCGA-17-Z062, TCGA-34-5236, TCGA-50-5044,
    TCGA-50-6592, TCGA-50-8459, TCGA-60-2695, TCGA-60-2715, TCGA-60-2721, TCGA-60-2723,
    TCGA-60-2725, TCGA-92-8063]
solver:
  training: {epochs: 1000, steps: 480, batch_size: 1, lr: 2e-3}
trainer:
  max_time: "00:01:00:00"
  log_every_n_steps: 10
