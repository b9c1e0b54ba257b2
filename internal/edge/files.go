package edge

// spareFiles covers the admin address, connections being refused, the store and
// the runtime.
const spareFiles = 512

// Fit returns how many files a process needs for that many client and upstream
// connections, and how many clients to admit when it may open only files.
//
// Clients must never take the last file: an accept that fails answers nobody,
// and no upstream connection could be made for those already in. Reserving one
// for every permit would waste most, as collapsed polls need none, so the
// reserve is at most an eighth.
func Fit(files, clients, upstream int) (limit, needed int) {
	reserve := min(upstream, files/8) + min(spareFiles, files/4)
	return max(min(clients, files-reserve), 1), clients + upstream + spareFiles
}
