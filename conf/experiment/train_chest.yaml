# @package _global_
# The recipe of the shipped model `chest`. Its model card names the collections that data.path should hold.
defaults:
  - override /data: ct_images
  - override /solver: ffpn

data:
  val_share: 0.12
  test_share: 0.03
  # The patients of the benchmark's test images.
  exclude: [TCGA-17-Z017, TCGA-17-Z029, TCGA-17-Z052, TCGA-17-Z062, TCGA-34-5236, TCGA-50-5044,
    TCGA-50-6592, TCGA-50-8459, TCGA-60-2695, TCGA-60-2715, TCGA-60-2721, TCGA-60-2723,
    TCGA-60-2725, TCGA-92-8063]
solver:
  training: {epochs: 9, steps: 1000, lr: 2e-3}
