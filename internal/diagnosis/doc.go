// Package diagnosis tells what is happening to a gate's clients, and what to do
// about it.
//
// [Traffic] counts what clients are answered. A [Monitor] joins that with the
// gate's state in a [Report], from which a fixed list of rules draws findings.
// The status command, the dashboard, the log and the alerts all show those
// findings, and so cannot disagree.
//
// Names of tables and clients are client input. They are bounded in number and
// length, and never become a metric's label. No report holds a credential or a
// query value.
package diagnosis
