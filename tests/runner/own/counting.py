from toys import note

from proxlab.solvers.tv.pgd import LPGDTaut


class Counting(LPGDTaut):
    """Notes how many signals each of its gradients is taken on."""

    def forward(self, problem):
        u = super().forward(problem)
        if u.requires_grad:
            note(f"{len(u)} signals")
        return u
