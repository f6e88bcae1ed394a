-- An in-memory database with indexes and transactions, and a fluent query builder over chained iterators.
-- Stresses rows as records, computed field names, closures as predicates, hashing, grouping and `table.sort`.

local support = dofile((arg[0]:gsub("[^/]+$", "lib/support.lua")))
local class = support.class

local function copy(row, into)
  into = into or {}
  for column, value in pairs(row) do
    into[column] = value
  end
  return into
end

local function each(list)
  local position = 0
  return function()
    position = position + 1
    return list[position]
  end
end

local function append_at(buckets, key, row)
  local bucket = buckets[key]
  if bucket then bucket[#bucket + 1] = row else buckets[key] = { row } end
end

local Query = class()

function Query:init(next_row)
  self.next_row = next_row
end

function Query:rows()
  local rows = {}
  for row in self.next_row do
    rows[#rows + 1] = row
  end
  return rows
end

local COMPARISONS = {
  ["="] = function(a, b) return a == b end,
  ["~="] = function(a, b) return a ~= b end,
  ["<"] = function(a, b) return a < b end,
  [">="] = function(a, b) return a >= b end,
  ["in"] = function(a, members) return members[a] end,
  like = function(a, pattern) return a:find(pattern) end,
}

function Query:where(column, operator, operand)
  local compare = COMPARISONS[operator]
  return Query(function()
    for row in self.next_row do
      if compare(row[column], operand) then return row end
    end
  end)
end

function Query:map(transform)
  return Query(function()
    local row = self.next_row()
    return row and transform(row)
  end)
end

function Query:select(...)
  local columns = { ... }
  return self:map(function(row)
    local narrow = {}
    for _, column in ipairs(columns) do
      narrow[column] = row[column]
    end
    return narrow
  end)
end

function Query:extend(column, compute)
  return self:map(function(row)
    local wider = copy(row)
    wider[column] = compute(row)
    return wider
  end)
end

function Query:join(other, column)
  local buckets = {}
  for row in other.next_row do
    append_at(buckets, row[column], row)
  end
  local left, matches, position = nil, {}, 0
  return Query(function()
    position = position + 1
    while not matches[position] do
      left = self.next_row()
      if not left then return nil end
      matches, position = buckets[left[column]] or {}, 1
    end
    return copy(matches[position], copy(left))
  end)
end

function Query:group_by(columns, aggregates)
  local groups, ordered = {}, {}
  for row in self.next_row do
    local parts = {}
    for i, column in ipairs(columns) do
      parts[i] = row[column]
    end
    local key = table.concat(parts, "|")
    local group = groups[key]
    if not group then
      group = { key = key }
      groups[key], ordered[#ordered + 1] = group, group
    end
    for name, accumulate in pairs(aggregates) do
      group[name] = accumulate(group[name], row)
    end
  end
  return Query(each(ordered))
end

--- Sorts by the given columns; a leading `-` means descending.
function Query:order_by(...)
  local keys = {}
  for i = 1, select("#", ...) do
    local sign, column = select(i, ...):match("^(%-?)(.+)$")
    keys[i] = { column = column, descending = sign == "-" }
  end
  local rows = self:rows()
  table.sort(rows, function(a, b)
    for _, key in ipairs(keys) do
      local x, y = a[key.column], b[key.column]
      if x ~= y then return (x < y) ~= key.descending end
    end
    return false
  end)
  return Query(each(rows))
end

function Query:limit(count)
  return Query(function()
    count = count - 1
    if count >= 0 then return self.next_row() end
  end)
end

local function count(total) return (total or 0) + 1 end

local function sum(column)
  return function(total, row) return (total or 0) + row[column] end
end

local function maximum(column)
  return function(best, row) return math.max(best or row[column], row[column]) end
end

local undo_log

local function transaction(body, ...)
  undo_log = {}
  local ok, failure = pcall(body, ...)
  if not ok then
    for i = #undo_log, 1, -1 do
      undo_log[i]()
    end
  end
  undo_log = nil
  return ok, failure
end

local Table = class()

function Table:init(schema, ...)
  self.schema, self.data, self.indexes = schema, {}, {}
  for _, column in ipairs({ ... }) do
    self.indexes[column] = {}
  end
end

function Table:insert(row)
  for column, kind in pairs(self.schema) do
    if type(row[column]) ~= kind then error(column .. " must be a " .. kind, 0) end
  end
  table.insert(self.data, row)
  for column, index in pairs(self.indexes) do
    append_at(index, row[column], row)
  end
  if not undo_log then return end
  table.insert(undo_log, function()
    table.remove(self.data)
    for column, index in pairs(self.indexes) do
      table.remove(index[row[column]])
    end
  end)
end

function Table:all() return Query(each(self.data)) end
function Table:find(column, value) return Query(each(self.indexes[column][value] or {})) end

local random, checksum = support.Random(11), support.Checksum()
local CITIES = { "Accra", "Bergen", "Cusco", "Da Nang", "Eilat", "Fukuoka", "Graz" }
local customers = Table({ customer = "number", name = "string", city = "string" }, "city")
local products = Table({ product = "number", category = "string", price = "number" })
local orders = Table({ id = "number", customer = "number", product = "number", quantity = "number" }, "customer")

for id = 1, math.min(300, support.scaled(3000, 6)) do
  customers:insert({ customer = id, name = random:word(), city = random:pick(CITIES) })
  local category = random:pick({ "tools", "books", "garden", "toys", "food" })
  products:insert({ product = id, category = category, price = random:int(100, 9999) })
end

local function checkout(customer)
  for _ = 1, random:int(1, 4) do
    orders:insert({
      id = #orders.data + 1,
      customer = customer,
      product = random:int(1, #products.data),
      quantity = random:chance(3) and "many" or random:int(1, 9),
      status = random:pick({ "open", "paid", "paid", "shipped", "returned" }),
    })
  end
end

local function show(query, format, first, second)
  for row in query.next_row do
    checksum:text(format:format(row[first], row[second]))
  end
end

local function amount(row) return row.price * row.quantity end

local rolled_back = 0
for _ = 1, support.scaled(80, 2) do
  for _ = 1, math.min(25, #customers.data) do
    if not transaction(checkout, random:int(1, #customers.data)) then rolled_back = rolled_back + 1 end
  end
  show(orders:all():where("status", "in", { paid = true, shipped = true })
    :join(products:all(), "product"):join(customers:all():select("customer", "city"), "customer")
    :extend("amount", amount):group_by({ "city", "category" }, { revenue = sum("amount"), sales = count })
    :order_by("-revenue", "key"):limit(10), "%-20s %10d", "key", "revenue")
  show(orders:all():where("status", "~=", "returned"):where("quantity", ">=", random:int(4, 8))
    :order_by("status", "-quantity", "id"):limit(20), "%s #%d", "status", "id")
  show(customers:find("city", random:pick(CITIES)):where("name", "like", "^[a-m]"):join(orders:all(), "customer")
    :group_by({ "name" }, { largest = maximum("quantity"), sales = count }):where("largest", "<", 9)
    :order_by("key"), "%s: %d", "key", "sales")
  for _ = 1, 10 do
    local history = orders:find("customer", random:int(1, #customers.data))
    show(history:where("status", "=", "open"), "%d x%d", "id", "quantity")
  end
end
checksum:report("%d orders, %d transactions rolled back", #orders.data, rolled_back)
