"""Integer arithmetic, logic and bit fields. Signed overflow wraps: see the compiler's flags."""

from gpubuild.mock.ptx.table import row

SIGNED = "s16|s32|s64"
INTEGER = f"u16|u32|u64|{SIGNED}"
BITS = "b16|b32|b64"
WORD = "u32|s32|u64|s64"

row(f"add T={INTEGER}", "T T T", "{a} + {b}")
row(f"sub T={INTEGER}", "T T T", "{a} - {b}")
row("add sat T=s32", "T T T", "clamp_to<s32>(s64({a}) + {b})")
row("sub sat T=s32", "T T T", "clamp_to<s32>(s64({a}) - {b})")
row(f"mul lo T={INTEGER}", "T T T", "{a} * {b}")
row(f"mul hi T={INTEGER}", "T T T", "mul_hi({a}, {b})")
row("mul wide T=u16|s16|u32|s32", "2T T T", "s64({a}) * {b}")
row(f"mad lo T={INTEGER}", "T T T T", "{a} * {b} + {c}")
row(f"mad hi T={INTEGER}", "T T T T", "mul_hi({a}, {b}) + {c}")
row("mad hi sat T=s32", "T T T T", "clamp_to<s32>(s64(mul_hi({a}, {b})) + {c})")
row("mad wide T=u16|s16|u32|s32", "2T T T 2T", "s64({a}) * {b} + {c}")
row("mul24 lo T=u32|s32", "T T T", "mul24({a}, {b})")
row("mul24 hi T=u32|s32", "T T T", "mul24({a}, {b}) >> 16")
row("mad24 lo T=u32|s32", "T T T T", "mul24({a}, {b}) + {c}")
row("mad24 hi T=u32|s32", "T T T T", "(mul24({a}, {b}) >> 16) + {c}")
row("mad24 hi sat T=s32", "T T T T", "clamp_to<s32>((mul24({a}, {b}) >> 16) + {c})")
row(f"div T={INTEGER}", "T T T", "quotient({a}, {b})")
row(f"rem T={INTEGER}", "T T T", "modulo({a}, {b})")
row(f"sad T={INTEGER}", "T T T T", "({a} < {b} ? {b} - {a} : {a} - {b}) + {c}")
row(f"abs T={SIGNED}", "T T", "{a} < 0 ? -{a} : {a}")
row(f"neg T={SIGNED}", "T T", "-{a}")
row(f"min T={INTEGER}", "T T T", "{a} < {b} ? {a} : {b}")
row(f"max T={INTEGER}", "T T T", "{a} > {b} ? {a} : {b}")
for opcode, value in {"add": "x + y", "min": "x < y ? x : y", "max": "x > y ? x : y"}.items():
    operation = "[](int x, int y) {{ return " + value + "; }}"
    row(f"{opcode} T=u16x2|s16x2", "T T T", f"by_halves({{a}}, {{b}}, {operation})")
    if opcode != "add":
        relu = "[](int x, int y) {{ const int z = " + value + "; return z > 0 ? z : 0; }}"
        row(f"{opcode} relu T=s32", "T T T", f"{relu}({{a}}, {{b}})")
        row(f"{opcode} relu T=s16x2", "T T T", f"by_halves({{a}}, {{b}}, {relu})")
row("dp4a A=u32|s32 B=u32|s32", "u32 A B u32", "dot_product<8>({a}, {b}) + {c}")
row("dp2a lo A=u32|s32 B=u32|s32", "u32 A B u32", "dot_product<16>({a}, {b}) + {c}")
row("dp2a hi A=u32|s32 B=u32|s32", "u32 A B u32", "dot_product<16>({a}, {b} >> 16) + {c}")

row(f"add cc T={WORD}", "T T T", "add_with_carry({a}, {b}, false, carry)")
row(f"addc cc T={WORD}", "T T T", "add_with_carry({a}, {b}, carry, carry)")
row(f"addc T={WORD}", "T T T", "{a} + {b} + carry")
row(f"sub cc T={WORD}", "T T T", "sub_with_borrow({a}, {b}, false, carry)")
row(f"subc cc T={WORD}", "T T T", "sub_with_borrow({a}, {b}, carry, carry)")
row(f"subc T={WORD}", "T T T", "{a} - {b} - carry")
for half, product in {"lo": "{T}({a} * {b})", "hi": "mul_hi({a}, {b})"}.items():
    row(f"mad {half} cc T={WORD}", "T T T T", f"add_with_carry({product}, {{c}}, false, carry)")
    row(f"madc {half} cc T={WORD}", "T T T T", f"add_with_carry({product}, {{c}}, carry, carry)")
    row(f"madc {half} T={WORD}", "T T T T", f"{product} + {{c}} + carry")

row(f"and T=pred|{BITS}", "T T T", "{a} & {b}")
row(f"or T=pred|{BITS}", "T T T", "{a} | {b}")
row(f"xor T=pred|{BITS}", "T T T", "{a} ^ {b}")
row(f"not T={BITS}", "T T", "~{a}")
row("not T=pred", "T T", "!{a}")
row(f"cnot T={BITS}", "T T", "{a} == 0")
row("lop3 T=b32", "T T T T T", "look_up_bits({a}, {b}, {c}, {d})")

row(f"shl T={BITS}", "T T u32", "shift_left({a}, {b})")
row(f"shr T={BITS}|{INTEGER}", "T T u32", "shift_right({a}, {b})")
row("shf l wrap T=b32", "T T T u32", "join({a}, {b}) << ({c} & 31) >> 32")
row("shf r wrap T=b32", "T T T u32", "join({a}, {b}) >> ({c} & 31)")
row("shf l clamp T=b32", "T T T u32", "join({a}, {b}) << ({c} < 32 ? {c} : 32) >> 32")
row("shf r clamp T=b32", "T T T u32", "join({a}, {b}) >> ({c} < 32 ? {c} : 32)")

row("popc T=b32|b64", "u32 T", "__builtin_popcountll({a})")
row("clz T=b32|b64", "u32 T", "leading_zeros({a})")
row(f"bfind T={WORD}", "u32 T", "find_top_bit<false>({a})")
row(f"bfind shiftamt T={WORD}", "u32 T", "find_top_bit<true>({a})")
row("fns T=b32", "T T u32 s32", "find_nth_set({a}, {b}, {c})")
row("brev T=b32|b64", "T T", "reverse_bits({a})")
row(f"bfe T={WORD}", "T T u32 u32", "extract_field({a}, {b}, {c})")
row("bfi T=b32|b64", "T T T u32 u32", "insert_field({a}, {b}, {c}, {d})")
row("bmsk clamp T=b32", "T T T", "shift_left(low_bits({b}), {a})")
row("bmsk wrap T=b32", "T T T", "low_bits({b} & 31) << ({a} & 31)")
row("szext clamp T=u32|s32", "T T u32", "extract_field({a}, 0, {b} < 32 ? {b} : 32)")
row("szext wrap T=u32|s32", "T T u32", "extract_field({a}, 0, {b} & 31)")
row("prmt T=b32", "T T T T", "permute_bytes(join({a}, {b}), {c})")
# Each mode has four sets of selectors, which are listed here from the last to the first.
for mode, selectors in {
    "f4e": "0x6543'5432'4321'3210",
    "b4e": "0x0123'7012'6701'5670",
    "rc8": "0x3333'2222'1111'0000",
    "ecl": "0x3333'3222'3211'3210",
    "ecr": "0x3210'2210'1110'0000",
    "rc16": "0x3232'1010'3232'1010",
}.items():
    chosen = f"{selectors} >> {{c}} % 4 * 16"
    row(f"prmt {mode} T=b32", "T T T T", f"permute_bytes(join({{a}}, {{b}}), {chosen})")
