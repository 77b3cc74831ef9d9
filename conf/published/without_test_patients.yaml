# @package _global_
# The patients of the benchmark's test images, which no shipped model may train on.
data:
  exclude: [TCGA-17-Z017, TCGA-17-Z029, TCGA-17-Z052, TCGA-17-Z062, TCGA-34-5236, TCGA-50-5044,
    TCGA-50-6592, TCGA-50-8459, TCGA-60-2695, TCGA-60-2715, TCGA-60-2721, TCGA-60-2723,
    TCGA-60-2725, TCGA-92-8063]
