"""What solvers are called in figures and tables."""

from collections.abc import Mapping

from proxlab.errors import require, require_choice

NAMES = {
    "ista": "ISTA", "fista": "FISTA", "lista": "LISTA", "lista_analysis": "Analysis LISTA",
    "pgd": "PGD", "apgd": "APGD", "pgd_ista": "PGD-ISTA", "lpgd_lpgd": "LPGD-LPGD", "lpgd_taut": "LPGD-Taut",
    "lpgd_any_lam": "LPGD-Taut (any λ)", "lpgd_one_lam": "LPGD-Taut (one λ)",
    "lista_plain": "LISTA (plain)", "lpgd_taut_plain": "LPGD-Taut (plain)",
    "lpgd_lpgd_plain": "LPGD-LPGD (plain)",
    "dual_pgd": "Dual PGD", "dual_apgd": "Dual APGD", "lpgd_dual": "Dual LPGD",
    "condat_vu": "Condat–Vũ", "admm": "ADMM", "nested_admm": "Nested ADMM", "exact": "Exact",
    "fbp": "FBP", "fbp_tuned": "FBP (tuned)", "tvs": "TVS", "tvm": "TVM", "tv": "TV", "unrolled": "Unrolled",
    "ffpn": "F-FPN", "ffpn_paper": "F-FPN (paper)", "ffpn_lipschitz": "F-FPN (Lipschitz)",
    "ffpn_general": "F-FPN (general)", "ffpn_htc": "F-FPN (HTC)",
    "unet": "U-Net", "lpd": "LPD", "pnp": "PnP", "deepinv": "deepinv model",
}  # fmt: skip


def display_names(solvers: list[str], own: Mapping[str, str]) -> dict[str, str]:
    """For each solver: the user's name for it, or else its paper's, or else its config's."""
    for solver in own:
        require_choice("names: solver", solver, solvers)
    names = {solver: own.get(solver, NAMES.get(solver, solver)) for solver in solvers}
    for name in own.values():
        require(list(names.values()).count(name) == 1, f"names: two solvers would be called {name}")
    return names


def renamed(label: str, names: Mapping[str, str]) -> str:
    """A curve's label, with its solver's display name."""
    solver, comma, settings = label.partition(", ")
    return names.get(solver, solver) + comma + settings
