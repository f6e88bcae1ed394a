-- Every operator on the edges of its domain, cold and hot, with operands in registers and as constants.
local function fails(expected, f, ...)
  local ok, message = pcall(f, ...)
  assert(not ok, "no error")
  assert(tostring(message):find(expected, 1, true), message)
end
local function same(a, b)
  if a ~= a then return b ~= b end
  return a == b and math.type(a) == math.type(b) and (a ~= 0 or 1 / a == 1 / b)
end
local min, max, inf, nan = math.mininteger, math.maxinteger, math.huge, 0 / 0

local cases = {
  ["+"] = { { 1, 2, 3 }, { max, 1, min }, { 1, 0.5, 1.5 }, { inf, -inf, nan }, { "1", "0x10", 17 }, { -0.0, 0, 0.0 } },
  ["-"] = { { 5, 7, -2 }, { min, 1, max }, { 0.5, 1, -0.5 }, { "1e1", 1, 9.0 }, { -0.0, 0.0, -0.0 } },
  ["*"] = { { 6, 7, 42 }, { max, 2, -2 }, { min, -1, min }, { -1, 0.0, -0.0 }, { 1e308, 10, inf } },
  ["/"] = { { 6, 3, 2.0 }, { 1, 0, inf }, { -1, 0, -inf }, { 0, 0, nan }, { 1, 3, 0.3333333333333333 } },
  ["//"] = { { 7, 2, 3 }, { -7, 2, -4 }, { 7, -2, -4 }, { -7, -2, 3 }, { min, -1, min }, { -7.5, 2, -4.0 },
    { 1, 0.0, inf }, { min, 3, -3074457345618258603 } },
  ["%"] = { { 7, 3, 1 }, { -7, 3, 2 }, { 7, -3, -2 }, { -7, -3, -1 }, { min, -1, 0 }, { -5.5, 2, 0.5 }, { -1, 8, 7 },
    { 1, inf, 1.0 }, { -1, inf, inf }, { 1, -inf, -inf }, { 1, 0.0, nan }, { inf, 1, nan } },
  ["^"] = { { 2, 10, 1024.0 }, { 3, 2, 9.0 }, { 4, 0.5, 2.0 }, { 2, -1, 0.5 }, { -inf, 0.5, inf }, { nan, 0, 1.0 } },
  ["&"] = { { 12, 10, 8 }, { -1, 255, 255 }, { 3.0, 1, 1 } },
  ["|"] = { { 12, 10, 14 }, { 2 ^ 53, 1, 9007199254740993 }, { -2 ^ 63, 0, min } },
  ["~"] = { { 12, 10, 6 }, { -1, max, min } },
  ["<<"] = { { 1, 4, 16 }, { 1, 63, min }, { 1, 64, 0 }, { 16, -2, 4 }, { -1, -63, 1 }, { 1, min, 0 } },
  [">>"] = { { 16, 4, 1 }, { -1, 1, max }, { -1, 64, 0 }, { 1, -4, 16 }, { 1, min, 0 } },
}

for operator, list in pairs(cases) do
  local function compile(left, right)
    return load(("local a, b = ...; return (%s) %s (%s)"):format(left, operator, right))
  end
  local dynamic = compile("a", "b")
  for _, case in ipairs(list) do
    local a, b, expected = case[1], case[2], case[3]
    local A, B = ("%q"):format(a), ("%q"):format(b)
    for _, f in ipairs { dynamic, compile(A, "b"), compile("a", B), compile(A, B) } do
      for _ = 1, 1500 do
        if not same(f(a, b), expected) then error(A .. operator .. B .. " gave " .. f(a, b)) end
      end
    end
  end
end

local function divide(a, b) return a // b, a % b end
local function mask(a) return a & 1 end
local function negate(a) return -a end
for i = 1, 10000 do assert(divide(i, 1) == i and mask(i) == i % 2 and negate(i) == 0 - i and ~i == -i - 1) end
fails("attempt to divide by zero", divide, 1, 0)
fails("attempt to perform 'n%0'", function(a) return a % 0 end, 1)
fails("arithmetic on a nil value (local 'b')", divide, 1)
fails("number (local 'a') has no integer representation", mask, 1.5)
fails("has no integer representation", mask, 2 ^ 63)
assert(same(negate(0.0), -0.0) and same(negate(min), min) and same(negate("2"), -2))

-- A sum that wraps, and one that turns into a float halfway.
local wrapped, mixed = max - 5000, 0
for i = 1, 10000 do
  wrapped = wrapped + 1
  mixed = mixed + (i == 8000 and 1.0 or 1)
end
assert(same(wrapped, min + 4999) and same(mixed, 10000.0))
