import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.formats.kernel_names import canonical_name

GNU_LAMBDA = "void run<4, apply<Fill<int> >(Iter&)::{lambda(int, bool)#2}>(int)"


@pytest.mark.parametrize(
    ("recorded", "expected"),
    [
        ("f(int) [clone .kd]", "f(int)"),
        ("f(int) (.kd)", "f(int)"),
        ("f.kd", "f"),
        ("f(int) ", "f(int)"),
        ("f(int) [clone .intern.b96e08b3] [clone .kd]", "f(int)"),
        ("f(int) (.intern.b96e08b3.kd)", "f(int)"),
        ("void f<a<b<1>>>(c<d<2>>) (.kd)", "void f<a<b<1> > >(c<d<2> >)"),
        ("void run<4, void apply<Fill<int>>(Iter&)::'lambda0'(int, bool)>(int)", GNU_LAMBDA),
        (
            "void k<go()::'lambda'()::operator()() const::'lambda1'(float)>()",
            "void k<go()::{lambda()#1}::operator()() const::{lambda(float)#3}>()",
        ),
        ("void k<s::'unnamed'>()", "void k<s::{unnamed type#1}>()"),
    ],
)
def test_each_profilers_spelling_gives_one_name(recorded, expected):
    assert canonical_name(recorded) == expected
    assert canonical_name(expected) == expected


@pytest.mark.parametrize(
    "name",
    [
        GNU_LAMBDA,
        "_Z4gemmIDF16_Li128EEvPT_",
        "void shift<(8)>>(1)>(int)",
        "void k<&operator>>(a, b)>()",
        "void (anonymous namespace)::k<unsigned int>()",
        "build.kdtree",
        "load >> store",
        ".kd",
        "",
    ],
)
def test_other_names_stay_as_they_are(name):
    assert canonical_name(name) == name


parts = ["<", ">", "(", ")", ", ", " ", "f", "::", " const", "'lambda'(", "'lambda3'(", "operator"]


@given(st.lists(st.sampled_from(parts), max_size=14).map("".join))
def test_the_ending_never_matters(rest):
    name = f"k{rest}".strip()
    assert {canonical_name(name + end) for end in (".kd", " (.kd)", " [clone .kd]", " ")} == {
        canonical_name(name)
    }
