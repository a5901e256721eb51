package catalog

// Parse is [Load] for the text of one file.
func Parse(src []byte) (*Catalog, error) {
	addons, err := parse(src)
	if err != nil {
		return nil, err
	}
	return &Catalog{append(addons, Builtin().addons...)}, nil
}
