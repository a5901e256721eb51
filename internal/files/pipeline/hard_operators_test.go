package pipeline

// hardOperators has the answer for each row of the kind "operator".
var hardOperators = map[string]hardAnswer{}
