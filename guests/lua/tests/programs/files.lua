-- Files, loading, modules and dates.
local function fails(expected, f, ...)
  local ok, message = pcall(f, ...)
  assert(not ok, "no error")
  assert(tostring(message):find(expected, 1, true), message)
end
local path = os.tmpname()
local function write(text) assert(assert(io.open(path, "wb")):write(text)):close() end

write("line\n\n0x1F -2.5e1 nan\nrest")
do
  local file <close> = assert(io.open(path))
  local line, empty, integer, float, bad = file:read("l", "L", "n", "n", "n")
  assert(line == "line" and empty == "\n" and integer == 31 and float == -25 and bad == nil)
  assert(file:read(3) == "nan" and file:read(0) == "" and file:read("a") == "\nrest")
  assert(file:read(0) == nil and file:read("a") == "" and file:read() == nil)
  assert(file:seek("set", 2) == 2 and file:read(2) == "ne" and file:seek() == 4 and file:seek("end", -1) == 25)
  assert(io.type(file) == "file" and not file:write("read-only"))
end

local file = assert(io.open(path, "r+"))
assert(file:read(2) == "li" and file:seek("cur") and file:write("N", 3) and file:seek("set") and file:read() == "liN3")
file:close()
assert(io.type(file) == "closed file" and tostring(file) == "file (closed)" and not io.type(1))
fails("attempt to use a closed file", file.read, file)
fails("invalid mode", io.open, path, "rw")

io.output(path)
for i = 1, 5000 do io.write(i, " ", i / 4, "\n") end
io.close()
io.output(io.stdout)
assert(io.open(path, "a")):write(("x"):rep(100000)):close()
local count, longest = 0, 0
for line in io.lines(path) do count, longest = count + 1, math.max(longest, #line) end
assert(count == 5001 and longest == 100000)
for whole, quarter in io.lines(path, "n", "n") do assert(whole / 4 == quarter) end

write("\xEF\xBB\xBF#!/usr/bin/env lua\r\nreturn debug.getinfo(1, 'l').currentline, [[\r\na\r\nb]], ...")
local line, text = dofile(path)
assert(line == 2 and text == "a\nb" and select(3, loadfile(path)("argument")) == "argument")
write("#!shebang\n" .. string.dump(function() return "binary" end))
assert(dofile(path) == "binary" and select(2, loadfile(path, "t")):find("attempt to load a binary chunk"))

local pieces = { "return ", "1 +", " x" }
assert(load(function() return table.remove(pieces, 1) end, "=pieces", "t", { x = 2 })() == 3)
assert(select(2, load("x =")) == [[[string "x ="]:1: unexpected symbol near <eof>]])

write("LOADS = (LOADS or 0) + 1; return { ... }")
package.path = "/nonexistent/?.lua;" .. path
local module, origin = require("some.module")
assert(module[1] == "some.module" and origin == path and require("some.module") == module and LOADS == 1)
package.preload.early = function() end
assert(require("early") == true and package.loaded.string == string)

assert(os.rename(path, path .. ".moved") and os.remove(path .. ".moved"))
local _, message, code = io.open(path)
assert(message == path .. ": No such file or directory" and code == 2 and not os.remove(path))
fails("no file '/nonexistent/absent/module.lua'", require, "absent.module")

local pipe = assert(io.popen("echo piped; exit 3"))
assert(pipe:read("a") == "piped\n" and select(3, pipe:close()) == 3 and os.execute("true"))
assert(os.getenv("A_VARIABLE_THAT_IS_NOT_SET") == nil and os.clock() >= 0)

assert(os.date("!%Y-%m-%d %H:%M:%S", 86399) == "1970-01-01 23:59:59" and os.date("!*t", 0).wday == 5)
local date = { year = 2023, month = 14, day = 30 }
local time = os.time(date)
assert(date.year == 2024 and date.month == 3 and date.day == 1 and os.date("*t", time).hour == 12)
assert(os.difftime(time + 5, time) == 5)
