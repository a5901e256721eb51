// Package socket holds what several commands must agree on about Unix sockets.
package socket

// MaxPath is how many bytes of a path fit in a Linux socket address. Past it,
// bind and connect fail with "invalid argument".
const MaxPath = 107
