import io
import json
import tarfile
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.api import archive as api
from roclake.settings import Settings
from roclake.support.errors import RoclakeError
from tests.support.archives import flip_bit, reseal

KINDS = [
    *("bagit.txt", "bag-info.txt", "manifest-sha256.txt", "tagmanifest-sha256.txt"),
    *("data/README.txt", "data/manifests/*", "data/tables/*/*/*", "data/raw/*", "data/triage/*"),
]


def is_caught(archive):
    with suppress(RoclakeError):
        return bool(api.verify(Settings(), str(archive)).problems)
    return True


def repacked(model, target, extra=None, **options):
    with tarfile.open(target, "w", **options) as tar:
        tar.add(model.bag, "bag")
        if extra:
            tar.addfile(extra, io.BytesIO())
    return target


@pytest.mark.parametrize("pattern", KINDS)
def test_one_flipped_bit_in_any_kind_of_member_is_named(bag, other, pattern):
    member = min(bag.glob(pattern))
    flip_bit(member, at=20)

    verified, restored = other("archive", "verify", bag), other("archive", "restore", bag)

    assert (verified.exit_code, restored.exit_code) == (1, 1)
    # A wrong checksum in the last list cannot be told from a change to the file that it is for.
    named = "bag-info.txt" if pattern.startswith("tag") else member.relative_to(bag)
    assert f"changed: {named}" in verified.stdout or "changed: tagmanifest" in verified.stdout
    assert not other.lake.exists()


@given(st.data())
def test_any_flipped_bit_in_a_member_or_header_of_a_tar_is_caught(model, tmp_path_factory, data):
    with tarfile.open(model.tar) as tar:
        member = data.draw(st.sampled_from(sorted(tar, key=lambda m: m.size)[:8] + list(tar)))
    at = member.offset_data + data.draw(st.integers(-512, -365) | st.integers(0, member.size - 1))
    copy = tmp_path_factory.getbasetemp() / "flipped.tar"
    copy.write_bytes(model.tar.read_bytes())

    flip_bit(copy, at, data.draw(st.integers(0, 7)))

    assert is_caught(copy)


def test_no_bit_in_a_line_of_the_tag_manifest_can_flip_unnoticed(model, tmp_path):
    with_few_files = tmp_path / "small"
    (with_few_files / "data").mkdir(parents=True)
    for name in ("bagit.txt", "bag-info.txt", "data/README.txt"):
        (with_few_files / name).write_bytes((model.bag / name).read_bytes())
    reseal(with_few_files)
    listing = with_few_files / "tagmanifest-sha256.txt"
    assert not is_caught(with_few_files)

    for at in range(60, listing.read_bytes().index(b"\n") + 3):
        for bit in range(8):
            flip_bit(listing, at, bit)
            assert is_caught(with_few_files), (at, bit)
            flip_bit(listing, at, bit)


def test_each_changed_missing_and_unexpected_file_is_named(bag, roclake):
    changed, missing = sorted(bag.glob("data/raw/*"))[:2]
    changed.write_bytes(changed.read_bytes()[:-1])
    missing.unlink()
    (bag / "data/notes.txt").write_text("mine")

    result = roclake("archive", "verify", bag, "--json")

    assert result.exit_code == 1
    assert {(p["fault"], p["path"]) for p in json.loads(result.stdout)["problems"]} == {
        ("changed", f"data/raw/{changed.name}"),
        ("missing", f"data/raw/{missing.name}"),
        ("unexpected", "data/notes.txt"),
    }


@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_a_tar_that_was_cut_short_fails(model, roclake, tmp_path, share):
    data = model.tar.read_bytes()
    (tmp_path / "cut.tar").write_bytes(data[: int(len(data) * share)])

    assert roclake("archive", "verify", tmp_path / "cut.tar").exit_code == 1


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_a_folder_that_someone_packed_is_still_an_archive(model, tmp_path, format):
    with tarfile.open(tmp_path / "from inside", "w", format=format) as tar:
        tar.add(model.bag, ".")

    for packed in (tmp_path / "from inside", repacked(model, tmp_path / "a.tar", format=format)):
        found = api.verify(Settings(), str(packed))
        assert (found.captures, found.problems) == (3, [])


@pytest.mark.parametrize(
    ("name", "kind", "said"),
    [
        ("bag/../../escaped", tarfile.REGTYPE, "escapes"),
        ("/escaped", tarfile.REGTYPE, "escapes"),
        ("bag/data/..\\..\\escaped", tarfile.REGTYPE, "escapes"),
        ("bag/data/link", tarfile.SYMTYPE, "is a link"),
        ("bag/data/link", tarfile.LNKTYPE, "is a link"),
        ("bag/data/pipe", tarfile.FIFOTYPE, "not a regular file"),
        ("bag/data/README.txt", tarfile.REGTYPE, "twice"),
        ("./bag/bagit.txt", tarfile.REGTYPE, "twice"),
    ],
)
def test_an_unsafe_member_is_refused_before_anything_is_written(
    model, other, tmp_path, name, kind, said
):
    extra = tarfile.TarInfo(name)
    extra.type, extra.linkname = kind, "README.txt"

    result = other("archive", "restore", repacked(model, tmp_path / "a.tar", extra))

    assert result.exit_code == 1
    assert said in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.tar"]


def test_a_link_in_a_folder_is_refused_even_to_the_right_bytes(bag, model, other):
    (bag / "data/README.txt").unlink()
    (bag / "data/README.txt").symlink_to(model.bag / "data/README.txt")

    assert "is a link" in other("archive", "restore", bag).stderr
    assert not other.lake.exists()


@pytest.mark.parametrize(("path", "said"), [("data/README.txt", "twice"), ("../x", "escapes")])
def test_a_list_of_checksums_cannot_repeat_or_escape(bag, other, path, said):
    with (bag / "manifest-sha256.txt").open("a") as listing:
        listing.write(f"{'0' * 64}  {path}\n")

    assert said in other("archive", "restore", bag).stderr
    assert not other.lake.exists()


@pytest.mark.parametrize(
    "edit",
    [
        lambda m: m["tables"].update({"../../x": m["tables"]["dispatches"]}),
        lambda m: m["sources"][0]["files"][0].update(name="../x"),
        lambda m: m["tables"]["dispatches"].update(sha256="0" * 64),
        lambda m: m["labels"]["file"].update(captured_at="never"),
        lambda m: m["labels"]["file"].update(captured_at="2025-01-01T00:00"),
        lambda m: m.update(sources=[]),
    ],
)
def test_a_manifest_that_no_lake_could_take_is_refused_though_its_checksum_fits(
    bag, model, other, edit
):
    [path] = bag.glob(f"data/manifests/{model.ids['n1']}*")
    manifest = json.loads(path.read_text())
    edit(manifest)
    path.write_text(json.dumps(manifest))
    reseal(bag)

    assert f"invalid: data/manifests/{path.name}" in other("archive", "restore", bag).stderr
    assert not other.lake.exists()


def test_an_archive_of_a_later_release_asks_for_an_upgrade(bag, other):
    info = bag / "bag-info.txt"
    info.write_text(info.read_text().replace("Format-Version: 1", "Format-Version: 99"))
    reseal(bag)

    assert "Upgrade roclake" in other("archive", "restore", bag).stderr


def test_what_is_no_archive_is_called_so(model, roclake):
    for path in (model.sources, model.sources / "n2/out_kernel_trace.csv"):
        assert "not an archive" in roclake("archive", "verify", path).stderr
    assert "no such file" in roclake("archive", "verify", model.sources / "absent").stderr
