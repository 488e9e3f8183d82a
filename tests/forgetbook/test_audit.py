import numpy as np

from forgetbook.audit import audit_digits, bounds_figure, bounds_table, reach_table, seeds_to_see


def test_certified_noise_is_never_refuted_and_almost_none_is_caught():
    kappas = np.array([1e-5, 1e-2, 1.0])
    audits = audit_digits(kappas, forgotten=30, seeds=3, seed=0)
    assert all(audit.kappa_max > kappa for audit, kappa in zip(audits, kappas, strict=True))
    assert (audits[0].caught, audits[-1].caught) == (True, False)
    lines = bounds_figure({"": ("", kappas, audits)}).axes[0].lines
    assert lines[2].get_ydata()[0] == audits[0].kappa_max
    rows = bounds_table({"Digits": ("", kappas, audits)}).set_index("known_level")
    assert rows.loc[1e-5, ["caught", "kappa_max"]].tolist() == [True, audits[0].kappa_max]
    assert rows.loc[1.0, ["caught", "kappa_max"]].tolist() == [False, np.inf]


def test_the_seeds_needed_invert_the_kappa_seen():
    count = seeds_to_see(3.73)
    before, enough = reach_table([count - 1, count], delta=1e-5)["Largest κ seen"]
    assert before < 3.73 <= enough
