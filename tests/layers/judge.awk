# Reads the order of the layers, and then facts about files, one to a line:
#     file PATH | include PATH HEADER | defines PATH SYMBOL | uses PATH SYMBOL
# Prints each violation and the largest call cycle. The exit status is 1 if there is a violation.
BEGIN { LARGEST_CYCLE = 6 }

function complain(text) {
    print text
    failed = 1
}

function layer_of(path) {
    while (sub("/[^/]*$", "", path))
        if (path in rank)
            return path
    return ""
}

function check_direction(from, verb, to) {
    if (layer_of(from) && layer_of(to) && rank[layer_of(to)] > rank[layer_of(from)])
        complain(from " " verb " " to ", of a higher layer")
}

function reach(start, from,    count, next_files, i) {
    count = split(calls[from], next_files)
    for (i = 1; i <= count; i++)
        if (!((start, next_files[i]) in reaches)) {
            reaches[start, next_files[i]]
            reach(start, next_files[i])
        }
}

FNR == NR {
    if (NF && $1 !~ /^#/) {
        rank[$1] = FNR
        tangled[$1] = $2 == "tangled"
    }
    next
}
$1 == "file" && !layer_of($2) { complain($2 " is in no layer") }
$1 == "include" { check_direction($2, "includes", $3) }
$1 == "defines" && !($3 in definer) { definer[$3] = $2 }
$1 == "uses" { uses[$2, $3] }

END {
    for (use in uses) {
        split(use, part, SUBSEP)
        if (!(part[2] in definer))
            continue
        from = part[1]
        to = definer[part[2]]
        check_direction(from, "uses " part[2] " of", to)
        if (!tangled[layer_of(from)] && !((from, to) in edges))
            calls[from] = calls[from] " " to
        edges[from, to]
    }
    for (from in calls)
        callers[++files] = from
    if (!files)
        complain("no file calls another, so the objects cannot have been read")
    for (i = 1; i <= files; i++)
        reach(callers[i], callers[i])
    for (i = 1; i <= files; i++) {
        size = 0
        cycle = ""
        for (j = 1; j <= files; j++)
            if (!(j in counted) && (callers[i], callers[j]) in reaches &&
                (callers[j], callers[i]) in reaches) {
                counted[j]
                size++
                cycle = cycle " " callers[j]
            }
        if (size > LARGEST_CYCLE)
            complain("a call cycle has more than " LARGEST_CYCLE " files:" cycle)
        if (size > largest) {
            largest = size
            largest_cycle = cycle
        }
    }
    print largest ? "the largest call cycle has " largest " files:" largest_cycle : "no call cycle"
    exit failed
}
