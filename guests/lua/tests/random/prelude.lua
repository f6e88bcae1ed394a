-- What every random program starts with. With EXACT it also notes what Lua leaves unspecified, which must still not
-- depend on the tier: the order of a traversal, the border of a table with holes, and the text of an error.
local digest, digests, clock = 0, {}, 0

local function code(v)
  local kind = math.type(v) or type(v)
  if kind == "integer" then return v end
  if kind == "float" then return v ~= v and 7 or string.unpack("i8", string.pack("d", v)) ~ 11 end
  if kind == "string" then return #v * 131 + (v:byte(1) or 0) * 7 + (v:byte(-1) or 0) end
  return v == true and 13 or #kind
end

local function note(v)
  digest = digest * 1000003 + code(v)
  if TRACE then print(clock, debug.getinfo(2, "l").currentline, type(v) == "table" or type(v) == "function" or v) end
  return v
end

local function notes(...)
  note(select("#", ...))
  for i = 1, select("#", ...) do note((select(i, ...))) end
end

local function outcome(ok, ...)
  if ok or EXACT or type((...)) ~= "string" then notes(ok, ...) else note(false) end
end

local function text(v)
  local kind = type(v)
  return (kind == "string" or kind == "number" and v == v) and (v .. ""):sub(1, 18) or kind
end

local u1, u2, u3 = 1, 2.5, "up"
local fixed = 17
g1, g2, g3 = 3, 4, nil

local Base = { x = 100, z = 300, [1] = 5 }
local Derived = setmetatable({ y = 200 }, { __index = Base })
local Other = { x = -1, w = 0.5 }
Base.__index, Derived.__index = Base, Derived
function Base:m(n) return (self.x or 0) + n end
function Other:m(n) return n, self.y end
local protos = { Base, Derived, Other }
local metas = { Base, Derived, { __index = Other } }

local Vector = {}
local function vector(n) return setmetatable({ n = n }, Vector) end
local function plain(v) return type(v) == "table" and v.n or v end
function Vector.__add(a, b) return plain(a) + plain(b) end
function Vector.__sub(a, b) return vector(plain(a) - plain(b)) end
function Vector.__mul(a, b) return plain(a) * 2, 1 end
function Vector.__unm(a) return -a.n end
function Vector.__lt(a, b) return plain(a) < plain(b) end
function Vector.__le(a, b) return plain(a) <= plain(b) and 1 end
function Vector.__eq(a, b) return a.n == b.n end
function Vector.__concat(a, b) return text(plain(a)) .. text(plain(b)) end
function Vector.__len(a) return a.n end
function Vector.__call(self, n, ...) return self.n, n, ... end
function Vector.__close(self, problem) note(self.n) note(problem ~= nil) end

local objects = {
  { x = 1, y = 2 },
  setmetatable({ x = 1 }, Base),
  setmetatable({ y = 1.5 }, Derived),
  setmetatable({}, metas[3]),
  { y = 2, x = 1, 10, 20, 30 },
  { 0.5, 1.5, 2.5 },
}
local lists = { { 1, 2, 3 }, { 0.5, 1.5 }, { 1, 2.5, "3" }, {} }

local function helper(a, b) return a, b end
local function spread(n, ...) if n > 0 then return spread(n - 1, n, ...) end return ... end
local function counter(n) return function(by) n = n + (by or 1) return n end end
local tick = counter(0)
local function upto(limit, i) if i < limit then return i + 1, i * 0.5 end end
