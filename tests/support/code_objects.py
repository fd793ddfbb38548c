"""Assembles AMDGPU code objects with LLVM."""

import subprocess

from tests.support.needs import program


def assemble(source, path, *, strip=False):
    """Link assembly for an MI200 into a code object, with line numbers unless stripped."""
    for name in ("llvm-mc", "ld.lld", "llvm-objdump"):
        program(name)
    text, relocatable = path.with_suffix(".s"), path.with_suffix(".o")
    text.write_text(source)
    target = ["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx90a"]
    subprocess.run(["llvm-mc", *target, "-g", "-filetype=obj", text, "-o", relocatable], check=True)
    options = ["-shared", "--section-start=.text=0x1000", *["--strip-all"] * strip]
    subprocess.run(["ld.lld", *options, relocatable, "-o", path], check=True)
    text.unlink()
    relocatable.unlink()
    return path


KERNEL = """\
.text
.globl _Z4axpyPf, second
.protected _Z4axpyPf
.type _Z4axpyPf,@function
_Z4axpyPf:
    s_load_dword s0, s[0:1], 0x0
    s_waitcnt lgkmcnt(0)
again:
    v_add_f32 v0, 0x3dcccccd, v2
    s_cbranch_scc1 again
    s_swappc_b64 s[30:31], s[4:5]
    s_endpgm
.size _Z4axpyPf, .-_Z4axpyPf

.type helper,@function
helper:
    ds_read_b32 v0, v1
    s_setpc_b64 s[30:31]

.type second,@function
second:
    s_endpgm
"""
"""`axpy(float*)` at 0x1000, `helper` at 0x1020 and `second` at 0x102c."""
