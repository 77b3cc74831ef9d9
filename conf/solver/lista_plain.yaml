# LISTA as in the paper.
defaults: [lista, _self_]

layers: plain
