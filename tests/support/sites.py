"""Reads a dashboard's data as its pages would, without a browser."""

import json
import re


def read_site(site):
    """Each shard by its key, and each capture's page by `capture/ID`, however they are packed."""

    def load(path):
        return json.loads(path.read_text().removeprefix("roclakeData(").removesuffix(");\n"))

    entry = (site / "index.html").read_text()
    assert all((site / name).exists() for name in re.findall(r'"(roclake-data/.+?)"', entry))
    data = load(site / re.search(r'src="(.+)" id="site-data"', entry)[1])
    found = {"overview": data["overview"], "runs": set()}
    for key, name in load(site / data["shards"]).items():
        path = site / "roclake-data" / name
        if "/" not in name:
            found[key] = load(path)
            continue
        shards = {
            own: load(path.with_name(file))
            for own, (_, file) in load(path).items()
            if file.endswith(".js")
        }
        if not key.startswith("volume/"):
            found[key] = shards
            continue
        found["runs"] |= {(run, workload) for run, workload, _, _ in shards["runs/"]}
        for own in (own for own in shards if own.startswith("ids/")):
            for capture_id, workload, pack in shards[own]:
                assert f"capture/{capture_id}" not in found
                page = found[f"capture/{capture_id}"] = shards[f"packs/{pack}"].pop(capture_id)
                assert (page["workload"], own) == (workload, f"ids/{capture_id[0]}")
        assert not [own for own in shards if own.startswith("packs/") and shards[own]]
    return found
