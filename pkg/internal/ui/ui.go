// Package ui serves the pages.
package ui

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/systole/systole/pkg/internal/service"
)

// Register adds the pages to the API's router.
func Register(e *echo.Echo, _ *service.Service) error {
	e.GET("/", func(c echo.Context) error { return c.Redirect(http.StatusFound, "/openapi.json") })
	return nil
}
