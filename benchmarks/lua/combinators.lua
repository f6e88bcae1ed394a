-- A parser-combinator library, and a grammar in it for a configuration language with arithmetic.
-- Stresses deep stacks of small closures, calls with many targets, multiple results and backtracking.

local support = dofile((arg[0]:gsub("[^/]+$", "lib/support.lua")))
local unpack = table.unpack or unpack

-- A parser's `run(input, position)` returns the next position and a value, or nil.
local Parser = {}
Parser.__index = Parser

local function parser(run)
  return setmetatable({ run = run }, Parser)
end

local function expected(input, position, what)
  if position > input.furthest then input.furthest, input.expected = position, {} end
  if position == input.furthest then input.expected[what] = true end
  return nil
end

local function literal(text)
  local name = "'" .. text .. "'"
  return parser(function(input, position)
    if input.text:sub(position, position + #text - 1) == text then return position + #text, text end
    return expected(input, position, name)
  end)
end

local function pattern(source, name)
  local anchored = "^" .. source
  return parser(function(input, position)
    local match = input.text:match(anchored, position)
    if match then return position + #match, match end
    return name and expected(input, position, name)
  end)
end

local function sequence(...)
  local parts = { ... }
  return parser(function(input, position)
    local values = {}
    for i, part in ipairs(parts) do
      position, values[i] = part.run(input, position)
      if not position then return nil end
    end
    return position, values
  end)
end

local function lazy(get)
  return parser(function(input, position) return get().run(input, position) end)
end

--- `a + b` tries `a`, then `b`.
function Parser.__add(first, second)
  return parser(function(input, position)
    local after, value = first.run(input, position)
    if after then return after, value end
    return second.run(input, position)
  end)
end

--- `a / f` passes the value of `a` through `f`.
function Parser.__div(inner, transform)
  return parser(function(input, position)
    local after, value = inner.run(input, position)
    if after then return after, transform(value) end
  end)
end

function Parser:spread(build)
  return self / function(values) return build(unpack(values)) end
end

function Parser:many()
  return parser(function(input, position)
    local values = {}
    while true do
      local after, value = self.run(input, position)
      if not after then return position, values end
      position, values[#values + 1] = after, value
    end
  end)
end

function Parser:or_else(make_default)
  return self + parser(function(_, position) return position, make_default() end)
end

function Parser:between(open, close)
  return sequence(open, self, close):spread(function(_, value) return value end)
end

function Parser:separated_by(separator)
  local rest = sequence(separator, self):spread(function(_, value) return value end):many()
  return sequence(self, rest):spread(function(first, others) return { first, unpack(others) } end)
end

function Parser:chain(operator, combine)
  return sequence(self, sequence(operator, self):many()):spread(function(result, steps)
    for _, step in ipairs(steps) do
      result = combine(step[1], result, step[2])
    end
    return result
  end)
end

function Parser:parse(text)
  local input = { text = text, furthest = 0, expected = {} }
  local after, value = self.run(input, 1)
  if after == #text + 1 then return value end
  local names = {}
  for name in pairs(input.expected) do
    names[#names + 1] = name
  end
  table.sort(names)
  return nil, ("at %d: expected %s"):format(input.furthest, table.concat(names, " or "))
end

local blank = (pattern("%s+") + pattern("#[^\n]*")):many()

local function token(inner)
  return sequence(inner, blank) / function(values) return values[1] end
end

local function symbol(text) return token(literal(text)) end

local function node(kind, ...)
  return { kind = kind, ... }
end

local function tagged(kind)
  return function(...) return node(kind, ...) end
end

local value, statement
local any_value, any_statement = lazy(function() return value end), lazy(function() return statement end)
local name = token(pattern("[%a_][%w_]*", "a name"))
local values = any_value:separated_by(symbol(",")):or_else(function() return {} end)
local atom = token(pattern("%d+", "a number")) / tonumber / tagged("number")
  + token(pattern('[^"]*'):between(literal('"'), literal('"'))) / tagged("string")
  + sequence(name, values:between(symbol("("), symbol(")"))):spread(tagged("call"))
  + name:separated_by(symbol(".")) / tagged("path")
  + values:between(symbol("["), symbol("]")) / tagged("list")
  + any_value:between(symbol("("), symbol(")"))
value = atom:chain(symbol("*") + symbol("%"), node):chain(symbol("+") + symbol("-"), node)
statement = sequence(name, any_value:between(symbol("="), symbol(";"))):spread(tagged("setting"))
  + sequence(name, any_statement:many():between(symbol("{"), symbol("}"))):spread(tagged("section"))
local file = statement:many():between(blank, blank)

local function evaluate(tree)
  local kind = tree.kind
  if kind == "number" then
    return tree[1]
  elseif kind == "string" or kind == "path" then
    return #tree[1]
  elseif kind == "setting" then
    return #tree[1] + evaluate(tree[2])
  elseif kind == "list" or kind == "call" or kind == "section" then
    local sum = 0
    for _, item in ipairs(tree[#tree]) do
      sum = sum + evaluate(item)
    end
    return sum % 10007
  end
  local left, right = evaluate(tree[1]), evaluate(tree[2])
  if kind == "%" then return left % (right + 1) end
  return (kind == "+" and left + right or kind == "-" and left - right or left * right) % 10007
end

local random, checksum = support.Random(9), support.Checksum()

local function repeated(count, separator, make, depth)
  local parts = {}
  for i = 1, count do
    parts[i] = make(depth)
  end
  return table.concat(parts, separator)
end

local function random_value(depth)
  local choice = random:int(1, depth > 0 and 8 or 3)
  if choice == 1 then return tostring(random:int(0, 9999)) end
  if choice == 2 then return '"' .. random:word() .. '"' end
  if choice == 3 then return random:word() .. "." .. random:word() end
  if choice == 4 then return "[" .. repeated(random:int(0, 4), ", ", random_value, depth - 1) .. "]" end
  if choice == 5 then return random:word() .. "(" .. repeated(2, ", ", random_value, depth - 1) .. ")" end
  local text = repeated(2, random:pick({ " + ", " - ", " * ", " % " }), random_value, depth - 1)
  return choice == 6 and "(" .. text .. ")" or text
end

local function random_statement(depth)
  if depth > 0 and random:chance(30) then
    return ("%s { # section\n%s\n}"):format(random:word(), repeated(3, "\n", random_statement, depth - 1))
  end
  return ("  %s = %s;"):format(random:word(), random_value(3))
end

local bytes, rejected = 0, 0
for round = 1, support.scaled(1100, 2) do
  local text = repeated(6, "\n", random_statement, 2)
  if round % 8 == 2 then text = text:gsub(";", " ?", 1) end
  local statements, message = file:parse(text)
  if statements then
    checksum:number(evaluate(node("list", statements)))
  else
    rejected = rejected + 1
    checksum:text(message)
  end
  bytes = bytes + #text
end
checksum:report("%d bytes parsed, %d files rejected", bytes, rejected)
