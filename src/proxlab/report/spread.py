"""Means over seeds, and bands that compare solvers on the same draw of the data."""

import numpy as np
import pandas as pd


def paired(
    rows_of: dict[str, pd.DataFrame], along: str, y: str, geometric: bool, across: bool = False
) -> dict[str, pd.DataFrame]:
    """For each curve and each value of `along`: the `mean` of y over seeds, and its `low` and `high`.

    A hard draw of the data moves every solver together, which says nothing about their order. So that
    common shift is taken out of each seed first (Cousineau, 2005). Two bands that do not meet are then
    in that order in every seed. A lone curve keeps its plain range, unless its points are compared
    `across` the values of `along`. Rows name their data's `draw`.
    """
    centred = {label: _centred(rows, along, y, geometric) for label, rows in rows_of.items()}
    shift = _common_shift(list(centred.values()), across)
    lines = {}
    for label, rows in centred.items():
        if shift is not None:
            common = pd.Series(shift.reindex(pd.MultiIndex.from_frame(rows[["at", "draw"]])).to_numpy())
            common -= common.groupby(rows["at"]).transform("mean")  # this curve may lack some seeds
            rows["offset"] -= common.where(rows.varies).fillna(0)
        groups = rows.groupby("at")
        mean = groups["mean"].first()
        line = pd.DataFrame(
            {"mean": mean, "low": mean + groups.offset.min(), "high": mean + groups.offset.max()}
        )
        lines[label] = np.exp(line) if geometric else line
    return lines


def _centred(rows: pd.DataFrame, along: str, y: str, geometric: bool) -> pd.DataFrame:
    rows = rows.reset_index(drop=True)
    values = np.log(rows[y].where(rows[y] > 0)) if geometric else rows[y]
    groups = values.groupby(rows[along])
    mean, varies = groups.transform("mean"), groups.transform("min") < groups.transform("max")
    columns = {"at": rows[along].astype(float), "draw": rows.draw, "mean": mean, "offset": values - mean}
    return pd.DataFrame(columns | {"varies": varies})


def _common_shift(curves: list[pd.DataFrame], across: bool) -> pd.Series | None:
    """By place and draw, the mean offset of the curves that hold every draw. None with nothing to pair."""
    draws = set().union(*(rows.draw.unique() for rows in curves))
    if len(draws) < 2:
        return None
    places = np.unique(np.concatenate([rows["at"] for rows in curves]))
    offsets = []
    for rows in curves:
        # A gap that lies on the floor in every seed tells nothing of the draw.
        table = rows[rows.varies].groupby(["at", "draw"]).offset.mean().unstack()
        table = table.reindex(columns=sorted(draws)).dropna()
        if len(table):
            # Networks have fewer depths than algorithms. Counting them only there would make bands jagged.
            offsets.append([np.interp(places, table.index, table[draw]) for draw in table])
    if across and len(offsets) == 1 and len(places) > 1:
        offsets = [[np.full(len(places), along_curve.mean()) for along_curve in offsets[0]]]
    elif len(offsets) < 2:
        return None
    index = pd.MultiIndex.from_product([sorted(draws), places]).swaplevel()
    return pd.Series(np.mean(offsets, axis=0).ravel(), index)
