"""What is installed stays so while the tests run, yet each of their pytest runs would read it all again."""

from importlib.metadata import PathDistribution, distributions


def _read_once(name):
    read, known = getattr(PathDistribution, name).fget, {}

    def get(distribution):
        if (place := str(distribution._path)) not in known:
            known[place] = read(distribution)
        return known[place]

    setattr(PathDistribution, name, property(get))


def remember_distributions():
    for name in ("entry_points", "metadata", "files"):
        _read_once(name)
    # Now, so that every fork has them.
    for distribution in distributions():
        if distribution.entry_points.select(group="pytest11") or distribution.entry_points.select(name="pytest"):
            _ = distribution.metadata, distribution.files
