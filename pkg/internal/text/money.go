package text

import (
	"fmt"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Dollars keeps more decimals for a small amount, so that it does not read as free.
func Dollars(usd float64) string {
	switch {
	case usd > 0 && usd < 0.0001:
		return "<$0.0001"
	case usd > 0 && usd < 0.01:
		return fmt.Sprintf("$%.4f", usd)
	}
	return message.NewPrinter(language.English).Sprintf("$%.2f", usd)
}

// Cost writes an amount that may be unknown.
func Cost(usd *float64) string {
	if usd == nil {
		return "unknown"
	}
	return Dollars(*usd)
}
