-- What the benchmarks share. Like them, it keeps to what Lua 5.4 and LuaJIT have in common, and all its integers
-- stay below 2^53, so that both compute the same results.

local support = {}

local scale = tonumber(arg[1] or "1")
if not scale or scale <= 0 then
  io.stderr:write("usage: ", arg[0], " [SCALE]   (a positive number; 1 takes about a second on Lua 5.4)\n")
  os.exit(2)
end

--- An amount of work, adjusted by the scale on the command line.
function support.scaled(amount, minimum)
  return math.max(minimum or 1, math.floor(amount * scale))
end

--- The side of a square whose area follows the scale.
function support.scaled_side(side, minimum)
  return math.max(minimum or 1, math.floor(side * math.sqrt(scale)))
end

--- Makes a class. Calling it makes an instance and runs `init`. Methods are inherited through `__index`;
--- metamethods are not, as in Lua itself.
function support.class(parent)
  local class = {}
  class.__index = class
  return setmetatable(class, {
    __index = parent,
    __call = function(_, ...)
      local instance = setmetatable({}, class)
      instance:init(...)
      return instance
    end,
  })
end

local Random = support.class()
support.Random = Random

function Random:init(seed)
  self.state = seed
end

--- An integer from `low` to `high`, by the Park-Miller generator.
function Random:int(low, high)
  self.state = self.state * 48271 % 2147483647
  return low + self.state % (high - low + 1)
end

--- A float in [0, 1).
function Random:float()
  return self:int(0, 1048575) / 1048576
end

function Random:chance(percent)
  return self:int(1, 100) <= percent
end

function Random:pick(list)
  return list[self:int(1, #list)]
end

local SYLLABLES = {
  "ka", "lo", "mi", "ren", "sta", "vu", "thor", "e", "bri", "nal", "os", "que", "di", "pan", "ul", "fey", "gor", "a",
}

function Random:word()
  local word = self:pick(SYLLABLES)
  for _ = 1, self:int(1, 3) do
    word = word .. self:pick(SYLLABLES)
  end
  return word
end

local Checksum = support.class()
support.Checksum = Checksum

function Checksum:init()
  self.value = 1
end

--- Adds a number, to three decimal places.
function Checksum:number(number)
  self.value = (self.value * 31 + math.floor(number * 1000) % 1000000007) % 1000000007
end

function Checksum:text(text)
  local value = self.value
  for i = 1, #text, 4 do
    local a, b, c, d = text:byte(i, i + 3)
    value = (value * 31 + a + (b or 0) * 256 + (c or 0) * 65536 + (d or 0) * 16777216) % 1000000007
  end
  self.value = value
end

function Checksum:report(format, ...)
  print(string.format(format, ...) .. string.format(", checksum %d", self.value))
end

return support
