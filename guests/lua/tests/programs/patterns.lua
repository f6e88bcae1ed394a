-- find, match, gmatch and gsub.
local function fails(expected, f, ...)
  local ok, message = pcall(f, ...)
  assert(not ok, "no error")
  assert(tostring(message):find(expected, 1, true), message)
end
local function all(...) return table.concat({ ... }, "|") end
assert(all(("a.b"):find(".", 1, true)) == "2|2" and all(("abc"):find("", 4)) == "4|3" and not ("abc"):find("", 5))
assert(all(("key = value"):find("(%w+)%s*=%s*()")) == "1|6|key|7" and all(("abab"):find("^ab", 3)) == "3|4")
assert(("  trim  "):match("^%s*(.-)%s*$") == "trim" and ("a\0b"):match("%z(.)") == "b")
assert(("abc"):match(".", -1) == "c")
assert(all(("2024-02-29"):match("((%d+)-(%d+))")) == "2024-02|2024|02" and ("x^y"):match("x^y") == "x^y")
assert(("f(a(b))c"):match("%b()") == "(a(b))" and ("THE end"):match("%f[%a]%l+") == "end")
assert(("[==[x]]==]"):match("%[(=*)%[.-%]%1%]") == "==" and ("a-]"):match("[%]-]+") == "-]")

local words = {}
for key, value in ("a=1, b=2, c="):gmatch("(%w)=(%w*)") do words[#words + 1] = key .. value end
for empty in ("a,,b"):gmatch("[^,]*") do words[#words + 1] = empty end
for late in ("^a^b"):gmatch("^.", 2) do words[#words + 1] = late end
assert(all(table.unpack(words)) == "a1|b2|c|a||b|^b")

assert(all(("abc"):gsub("%w", "%0%0", 2)) == "aabbc|2" and all(("abc"):gsub("", "-")) == "-a-b-c-|4")
assert(all(("a b"):gsub("(%w) (%w)", "%2%%%1")) == "b%a|1" and all(("aaa"):gsub("^a", 1)) == "1aa|1")
assert(all(("ab c"):gsub("%w*", "x")) == "x x|2" and ("abc"):gsub("()", "%1") == "1a2b3c4")
assert(("$a $b $c"):gsub("%$(%w)", { a = 1.5, b = false }) == "1.5 $b $c")
assert(("ab cd"):gsub("%w+", function(word) return (word:gsub(".", string.upper)) end) == "AB CD")
fails("invalid capture index %2", string.gsub, "a", "a", "%2")
fails("invalid replacement value (a table)", string.gsub, "a", "a", { a = {} })
fails("malformed pattern (missing ']')", string.find, "a", "[a")

-- The subject and the pattern outlive collections in callbacks, and more patterns than any cache holds.
local subject = ("word "):rep(500)
local replaced, count = subject:gsub("%a" .. "+", function(word)
  assert(("n" .. #words):find("^n" .. #words .. "$"))
  words[#words + 1] = { word }
  if #words % 100 == 0 then collectgarbage() end
  return #word
end)
assert(replaced == ("4 "):rep(500) and count == 500)
