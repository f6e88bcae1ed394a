-- Order and equality across integers, floats and strings, and the operators that branch.
local function fails(expected, f, ...)
  local ok, message = pcall(f, ...)
  assert(not ok, "no error")
  assert(tostring(message):find(expected, 1, true), message)
end
local function less(a, b) return a < b end
local function at_most(a, b) return a <= b end
local function equal(a, b) return a == b end
for i = 1, 10000 do assert(less(i, i + 1) and at_most(i, i) and not equal(i, -i)) end

local function check_ascending(values)
  for _ = 1, 30 do
    for i, a in ipairs(values) do
      for j, b in ipairs(values) do
        assert(less(a, b) == (i < j) and at_most(a, b) == (i <= j) and equal(a, b) == (i == j))
      end
    end
  end
end
check_ascending { -math.huge, -2 ^ 64, math.mininteger, math.mininteger + 1, -1.5, -1, 0, 0.5, 2 ^ 53, (1 << 53) + 1,
  2 ^ 53 + 2, math.maxinteger, 2 ^ 63, math.huge }
check_ascending { "", "\0", "\0\0", "A", "a", "a\0", "a\0b", "ab", ("b"):rep(100), ("b"):rep(100) .. "a", "\255" }

local nan = 0 / 0
assert(not less(nan, 1) and not less(1, nan) and not at_most(nan, nan) and not equal(nan, nan))
assert(equal(1, 1.0) and equal(0.0, -0.0) and equal(math.mininteger, -2 ^ 63) and not equal("1", 1))
assert(equal(("x"):rep(100), ("xx"):rep(50)) and not equal({}, {}) and not equal(nil, false))
fails("attempt to compare number with string", less, 1, "2")
fails("attempt to compare two table values", at_most, {}, {})
fails("attempt to compare number with nil", function(a) return a > 1 end)

local function classify(x)
  if not (x >= 0) then return x < 0 and "negative" or "nan" end
  return 10 > x and "small" or x == 10 and "ten" or "large"
end
for i = 1, 10000 do assert(classify(i % 10) == "small") end
assert(classify(-0.5) == "negative" and classify(nan) == "nan" and classify(10.0) == "ten" and classify(11) == "large")

-- Every shape of three operands, as a value, as a condition, and assigned to one of its own operands.
local function AND(a, b) if a then return b end return a end
local function OR(a, b) if a then return a end return b end
local shapes = {
  ["a and b or c"] = function(a, b, c) return OR(AND(a, b), c) end,
  ["a or b and c"] = function(a, b, c) return OR(a, AND(b, c)) end,
  ["(a or b) and c"] = function(a, b, c) return AND(OR(a, b), c) end,
  ["c and (b or a)"] = function(a, b, c) return AND(c, OR(b, a)) end,
  ["not b or c and a"] = function(a, b, c) return OR(not b, AND(c, a)) end,
  ["b == c and a or not (a and c)"] = function(a, b, c) return OR(AND(b == c, a), not AND(a, c)) end,
  ["b or nil or 1 and c or a"] = function(a, b, c) return OR(b, OR(c, a)) end,
}
local values = { nil, false, true, 0, "x" }
for text, model in pairs(shapes) do
  local f = load(
    ("local a, b, c = ...; local v, t = E, false; if E then t = true end; a = E; return v, t, a"):gsub("E", text))
  for n = 0, 2499 do
    local a, b, c = values[n % 5 + 1], values[n // 5 % 5 + 1], values[n // 25 % 5 + 1]
    local expected, value, truth, assigned = model(a, b, c), f(a, b, c)
    assert(value == expected and truth == not not expected and assigned == expected, text)
  end
end
