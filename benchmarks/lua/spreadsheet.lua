-- A spreadsheet: parses formulas into trees, tracks dependencies and recalculates after each edit.
-- Stresses tree walking through methods, sets and queues, string keys, varargs and errors caught by `pcall`.

local support = dofile((arg[0]:gsub("[^/]+$", "lib/support.lua")))
local class = support.class
local unpack = table.unpack or unpack

local function address(column, row)
  return string.char(64 + column) .. row
end

local function fail(code)
  error({ code = code })
end

local function to_number(value)
  if value == nil then return 0 end
  return type(value) == "number" and value or fail("#VALUE!")
end

local Node = class()

function Node:each_reference(visit)
  for _, child in ipairs(self) do
    child:each_reference(visit)
  end
end

local Literal = class(Node)
function Literal:init(value) self.value = value end
function Literal:evaluate() return self.value end

local Reference = class(Node)
function Reference:init(name) self.name = name end
function Reference:evaluate(sheet) return sheet:value(self.name) end
function Reference:each_reference(visit) visit(self.name) end

local Range = class(Node)

function Range:init(first, last)
  self.left, self.top = first:byte() - 64, tonumber(first:sub(2))
  self.right, self.bottom = last:byte() - 64, tonumber(last:sub(2))
end

function Range:each_reference(visit)
  for row = self.top, self.bottom do
    for column = self.left, self.right do
      visit(address(column, row))
    end
  end
end

function Range:evaluate(sheet)
  local values = {}
  self:each_reference(function(name) values[#values + 1] = sheet:value(name) end)
  return values
end

local OPERATORS = {
  ["<"] = { level = 1, apply = function(a, b) return a < b end },
  [">"] = { level = 1, apply = function(a, b) return a > b end },
  ["+"] = { level = 2, apply = function(a, b) return a + b end },
  ["-"] = { level = 2, apply = function(a, b) return a - b end },
  ["*"] = { level = 3, apply = function(a, b) return a * b end },
  ["/"] = { level = 3, apply = function(a, b) return b == 0 and fail("#DIV/0!") or a / b end },
}

local Binary = class(Node)

function Binary:init(operator, left, right)
  self.operator, self[1], self[2] = operator, left, right
end

function Binary:evaluate(sheet)
  return self.operator.apply(to_number(self[1]:evaluate(sheet)), to_number(self[2]:evaluate(sheet)))
end

local function fold(combine, result, ...)
  for i = 1, select("#", ...) do
    local value = select(i, ...)
    if type(value) == "table" then
      result = fold(combine, result, unpack(value))
    elseif type(value) == "number" then
      result = combine(result, value)
    end
  end
  return result
end

local FUNCTIONS = {}
function FUNCTIONS.SUM(...) return fold(function(a, b) return a + b end, 0, ...) end
function FUNCTIONS.COUNT(...) return fold(function(count) return count + 1 end, 0, ...) end
function FUNCTIONS.MAX(...) return fold(math.max, 0, ...) end
function FUNCTIONS.AVERAGE(...) return OPERATORS["/"].apply(FUNCTIONS.SUM(...), FUNCTIONS.COUNT(...)) end
function FUNCTIONS.ROUND(value) return math.floor(to_number(value) * 100 + 0.5) / 100 end

local Call = class(Node)
function Call:init(name) self.name = name end

function Call:evaluate(sheet)
  local arguments = {}
  for i, child in ipairs(self) do
    arguments[i] = child:evaluate(sheet)
  end
  return (FUNCTIONS[self.name] or fail("#NAME?"))(unpack(arguments, 1, #self))
end

local If = class(Call)
function If:evaluate(sheet) return self[self[1]:evaluate(sheet) and 2 or 3]:evaluate(sheet) end

local IfError = class(Call)

function IfError:evaluate(sheet)
  local ok, value = pcall(self[1].evaluate, self[1], sheet)
  if ok then return value end
  return self[2]:evaluate(sheet)
end

local SPECIAL_FORMS = { IF = If, IFERROR = IfError }

local function parse(formula)
  local position = 2
  local function take(pattern)
    local _, last, first, second = formula:find(pattern, position)
    if last then position = last + 1 end
    return first, second
  end

  local expression
  local function primary()
    local number = take("^([%d.]+)")
    if number then return Literal(tonumber(number)) end
    local first, last = take("^(%u%d+):(%u%d+)")
    if first then return Range(first, last) end
    local name = take("^(%u%d+)")
    if name then return Reference(name) end
    local text = take('^"(.-)"')
    if text then return Literal(text) end
    name = take("^(%u*)%(") or fail("#SYNTAX!")
    local call = (SPECIAL_FORMS[name] or Call)(name)
    repeat
      table.insert(call, expression(1))
    until not take("^(,)")
    if not take("^(%))") then fail("#SYNTAX!") end
    return name == "" and call[1] or call
  end

  function expression(level)
    local left = primary()
    while true do
      local operator = OPERATORS[formula:sub(position, position)]
      if not operator or operator.level < level then return left end
      position = position + 1
      left = Binary(operator, left, expression(operator.level + 1))
    end
  end
  return expression(1)
end

local Sheet = class()

function Sheet:init()
  self.cells, self.evaluations = {}, 0
end

function Sheet:cell(name)
  local cell = self.cells[name]
  if not cell then
    cell = { dependents = {} }
    self.cells[name] = cell
  end
  return cell
end

function Sheet:set(name, input)
  local cell = self:cell(name)
  if cell.formula then
    cell.formula:each_reference(function(source) self:cell(source).dependents[cell] = nil end)
  end
  cell.formula = input:sub(1, 1) == "=" and parse(input) or Literal(tonumber(input) or input)
  cell.formula:each_reference(function(source) self:cell(source).dependents[cell] = true end)
  local queue, head = { cell }, 1
  cell.stale = true
  while queue[head] do
    for dependent in pairs(queue[head].dependents) do
      if not dependent.stale then
        dependent.stale = true
        queue[#queue + 1] = dependent
      end
    end
    head = head + 1
  end
end

function Sheet:value(name)
  local cell = self.cells[name]
  if not cell then return nil end
  if cell.stale then
    self.evaluations = self.evaluations + 1
    cell.stale, cell.failure = false, "#CYCLE!"
    local ok, result = pcall(cell.formula.evaluate, cell.formula, self)
    if ok then
      cell.value, cell.failure = result, nil
    else
      cell.value, cell.failure = nil, result.code or error(result, 0)
    end
  end
  if cell.failure then fail(cell.failure) end
  return cell.value
end

local random, checksum = support.Random(4), support.Checksum()
local rows = math.min(60, support.scaled(600, 4))
local sheet = Sheet()

-- `@` stands for the row, `^` for the one above, and `~` for the one five above.
local FORMULAS = {
  C = { "=A@*B@", "=ROUND(A@*B@*1.2)", "=IF(A@>20,A@*B@*0.9,A@*B@)" },
  D = { "=D^+IFERROR(C@,0)", "=SUM(D^,IFERROR(C@-B@,1))" },
  E = { "=IFERROR(AVERAGE(C~:C@),B@)", "=MAX(A~:B@)" },
  F = { "=C@/A@", "=(D@-E@)/(COUNT(A~:A@)+1)", "=MEDIAN(A@)" },
  G = { '=IF(IFERROR(F@,0)>E@,"high","low")', "=ROUND(100*E@/(1+D@))" },
}
local COLUMNS = { "A", "B", "C", "D", "E", "F", "G" }

local function edit(column, row)
  local input
  if column == "A" then
    input = random:chance(3) and "n/a" or tostring(random:int(0, 30))
  elseif column == "B" then
    input = ("%d.%02d"):format(random:int(1, 90), random:int(0, 99))
  else
    input = random:pick(FORMULAS[column]):gsub("[@^~]", { ["@"] = row, ["^"] = row - 1, ["~"] = math.max(1, row - 5) })
  end
  sheet:set(column .. row, input)
end

local function display(name)
  local ok, value = pcall(sheet.value, sheet, name)
  if ok and type(value) == "number" then
    checksum:number(value)
  else
    checksum:text(ok and value or value.code)
  end
end

for row = 1, rows do
  for _, column in ipairs(COLUMNS) do
    edit(column, row)
  end
end
sheet:set("H1", ("=SUM(D1:E%d)/COUNT(A1:B%d)"):format(rows, rows))
sheet:set("H2", "=H3+1")
sheet:set("H3", "=H2+A1")

for _ = 1, support.scaled(4000, 3) do
  edit(random:pick(COLUMNS), random:int(1, rows))
  for row = 1, rows do
    display("G" .. row)
  end
  display("F" .. random:int(1, rows))
  display("H1")
  display("H2")
end
checksum:report("%d cells evaluated", sheet.evaluations)
