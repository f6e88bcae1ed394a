-- The string library, apart from patterns, and conversions between strings and numbers.
local function fails(expected, f, ...)
  local ok, message = pcall(f, ...)
  assert(not ok, "no error")
  assert(tostring(message):find(expected, 1, true), message)
end
local text, checksum = "hello, world", 0
for i = 1, 12000 do checksum = checksum + text:byte(i % 12 + 1) + #text:sub(i % 12 + 1) end
assert(checksum == 1238000)
assert(text:byte(13) == nil and text:byte(-1) == 100 and select("#", text:byte(-100, 100)) == 12)
assert(text:byte(1.0) == 104)
assert(text:sub(0) == text and text:sub(-5, -2) == "worl" and text:sub(5, 2) == "")
assert(text:sub(math.mininteger, 1) == "h")
assert(text:upper() == "HELLO, WORLD" and ("À1B"):lower() == "À1b" and ("a\0b"):reverse() == "b\0a")
assert(("ab"):rep(3, "-") == "ab-ab-ab" and ("x"):rep(-1) == "" and (""):rep(1000) == "" and string.len(123) == 3)
assert(string.char() == "" and string.char(0, 255) == "\0\xff" and "\u{20AC}\z   \65" == "€A")
fails("value out of range", string.char, 256)
fails("resulting string too large", string.rep, "xx", math.maxinteger)

local built = ""
for i = 1, 3000 do built = built .. i % 10 end
assert(#built == 3000 and built:sub(-3) == "890" and 1 .. 2 == "12" and 1.0 .. "" == "1.0")
assert(-2 ^ 63 .. "" == "-9.2233720368548e+18")

for i = 1, 5000 do assert(tonumber(tostring(i)) == i and tonumber(tostring(i / 8)) == i / 8) end
assert(tonumber(" 0x1p4 ") == 16 and tonumber("1e") == nil and tonumber("") == nil and tonumber({}) == nil)
assert(tonumber("zz", 36) == 1295 and tonumber("-101", 2) == -5 and tonumber("2", 2) == nil)
fails("base out of range", tonumber, "1", 37)

for _, case in ipairs {
  { "%5d|%-5d|%05d|%+d", "   42|42   |00042|+42", 42, 42, 42, 42.0 },
  { "%x %#X %o %c%%", "ffffffffffffffff 0XFF 10 A%", -1, 255, 8, 65 },
  { "%.2f %.0f %e %g %g", "2.67 2 1.500000e+00 1e+20 0.1", 2.675, 2.5, 1.5, 1e20, "0.1" },
  { "%a %5.1f", "0x1.8p+0   inf", 1.5, math.huge },
  { "%s %5s|%-5s|%.2s", "true     1|1.5  |ab", true, 1, 1.5, "abc" },
  { "%q %q %q", '"a\\\n\\0" 0x1p-1 0x8000000000000000', "a\n\0", 0.5, math.mininteger },
  { "[%s]", "[in side]", setmetatable({}, { __tostring = function() return ("%s %s"):format("in", "side") end }) },
} do
  assert(string.format(case[1], table.unpack(case, 3)) == case[2], case[1])
end
fails("number has no integer representation", string.format, "%d", 1.5)
fails("invalid conversion '%y' to 'format'", string.format, "%y", 1)
fails("bad argument #3", string.format, "%d %d", 1)

local packed = string.pack(">i2 <I3 z s1 !4 d c3", -2, 0x010203, "zero", "len", 0.5, "ab")
assert(packed:sub(1, 14) == "\xff\xfe\3\2\1zero\0\3len" and #packed == 27)
local a, b, c, d, e, f, after = string.unpack(">i2 <I3 z s1 !4 d c3", packed)
assert(a == -2 and b == 0x010203 and c == "zero" and d == "len" and e == 0.5 and f == "ab\0" and after == 28)
assert(string.packsize("!8 b j") == 16 and string.unpack("B", "abc", -1) == 99)
fails("integer overflow", string.pack, "b", 128)
fails("data string too short", string.unpack, "i4", "abc")

local word, codes = "añ€😀", {}
for position, code in utf8.codes(word) do codes[#codes + 1] = position .. ":" .. code end
assert(table.concat(codes, " ") == "1:97 2:241 4:8364 7:128512" and utf8.char(utf8.codepoint(word, 1, -1)) == word)
assert(utf8.len(word) == 4 and utf8.offset(word, -1) == 7 and utf8.offset(word, 0, 5) == 4 and not utf8.offset(word, 6))
assert(select(2, utf8.len("ab\xff")) == 3 and utf8.len("\u{D800}", 1, -1, true) == 1)
assert(select(2, word:gsub(utf8.charpattern, "")) == 4)
fails("invalid UTF-8 code", utf8.codepoint, "\x80")
