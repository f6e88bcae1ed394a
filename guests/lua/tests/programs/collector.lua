-- Weak tables, ephemerons, finalizers, and objects that survive collections under hot code.
local function size(t)
  local n = 0
  for _ in pairs(t) do n = n + 1 end
  return n
end
local anchor = {}
local values = setmetatable({ {}, anchor, "text", 1, gone = {}, kept = anchor }, { __mode = "v" })
local keys = setmetatable({ [{}] = 1, [anchor] = {}, name = {} }, { __mode = "k" })
collectgarbage()
assert(size(values) == 4 and values[1] == nil and values.kept == anchor and size(keys) == 2)

local chain = setmetatable({}, { __mode = "k" })
local function link(key) for _ = 1, 100 do chain[key] = {} key = chain[key] end end
link(anchor)
link({})
collectgarbage()
assert(size(chain) == 100)

local order, revived = {}, nil
local function litter()
  local all = {}
  for i = 1, 5 do all[i] = setmetatable({ i }, { __gc = function(o) order[#order + 1], revived = o[1], o end }) end
end
litter()
collectgarbage()
assert(table.concat(order) == "54321" and revived[1] == 1)
revived = nil
collectgarbage()
assert(#order == 5)

-- Allocation alone must get a finalizer run and a weak entry cleared.
local finalized = false
setmetatable({}, { __gc = function() finalized = true end })
repeat local _ = {} until finalized
values[1] = {}
while values[1] do local _ = { 1 } end

local function tree(depth) return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) } end
local function nodes(t) return t[1] and 1 + nodes(t[1]) + nodes(t[2]) or 1 end
local old = {}
collectgarbage()
for i = 1, 300 do old[i % 10 + 1] = { tree(6), tostring(i) } end
for _, entry in ipairs(old) do assert(nodes(entry[1]) == 127 and tonumber(entry[2]) > 290) end

collectgarbage()
local before = collectgarbage("count")
local big = ("x"):rep(1 << 22)
assert(collectgarbage("count") > before + 4000 and #big == 1 << 22)
big = nil
collectgarbage()
assert(collectgarbage("count") < before + 1000)

collectgarbage("stop")
assert(not collectgarbage("isrunning"))
collectgarbage("restart")
collectgarbage("incremental")
assert(collectgarbage("isrunning") and collectgarbage("generational") == "incremental")
assert(collectgarbage("incremental") == "generational")
repeat until collectgarbage("step")
