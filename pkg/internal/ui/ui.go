// Package ui serves the pages. They only read: their scripts make each change
// through the REST API, and read the page again when the event stream says so.
package ui

import (
	"context"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/systole/systole/pkg/heartbeat"
	"github.com/systole/systole/pkg/internal/service"
	"github.com/systole/systole/pkg/internal/store"
)

const (
	home = "/ui/"
	// pageSize is the length of every list.
	pageSize = 25

	// policy lets a page load nothing but this server's own files, and run no inline script or style.
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

type site struct {
	svc       *service.Service
	templates templates
}

// route is one page.
type route struct {
	path, template string
	// section is the entry of the menu that it belongs to.
	section string
	may     service.Action
	// watch lists the starts of the event types that change it.
	watch string
	// read returns what the template shows, and names the page.
	read func(*visit) (any, error)
}

// visit is one request for a page.
type visit struct {
	echo.Context
	ctx   context.Context
	who   service.Caller
	title string
}

func (v *visit) page() store.Page { return store.Page{Cursor: v.QueryParam("cursor"), Limit: pageSize} }

// Register adds the pages to the API's router.
func Register(e *echo.Echo, svc *service.Service) error {
	parsed, err := parseTemplates()
	if err != nil {
		return err
	}
	static, err := staticFiles()
	if err != nil {
		return err
	}
	s := &site{svc: svc, templates: parsed}
	for _, r := range s.routes() {
		e.GET(home+r.path, s.handler(r), protect)
	}
	for _, path := range []string{"/", "/ui"} {
		e.GET(path, func(c echo.Context) error { return c.Redirect(http.StatusFound, home) })
	}
	e.GET("/login", s.loginPage, protect)
	e.POST("/login", s.login, protect)
	e.POST("/logout", logout)
	e.GET("/static/*", static, protect)
	return nil
}

func (s *site) routes() []route {
	const (
		workspace = "workspaces/:id"
		beats     = "run. heartbeat. workspace."
	)
	return []route{
		{"", "overview", "overview", service.Read, beats, s.overview},
		{"new", "new", "overview", service.Administer, "", s.newHeartbeat},
		{workspace, "activity", "overview", service.Read, beats, s.tab(s.activity)},
		{workspace + "/timeline", "timeline", "overview", service.Read, beats, s.tab(s.timeline)},
		{workspace + "/prompt", "prompt", "overview", service.Read, beats, s.tab(s.choices)},
		{workspace + "/settings", "settings", "overview", service.Read, beats, s.tab(s.choices)},
		{workspace + "/memory", "memory", "overview", service.Read, beats, s.tab(s.memory)},
		{workspace + "/access", "access", "overview", service.Read, beats, s.tab(s.choices)},
		{workspace + "/runs/:run", "run", "overview", service.Read, beats + " transcript.", s.run},
		{"inbox", "inbox", "inbox", service.Read, "", s.inbox},
		{"usage", "usage", "usage", service.Read, "", s.usage},
		{"services", "services", "services", service.ReadServer, "probe.", s.services},
		{"services/:name", "service", "services", service.ReadServer, "probe.", s.service},
		{"delivery", "delivery", "delivery", service.ReadServer, "plugin.", s.delivery},
		{"tokens", "tokens", "tokens", service.ReadServer, "workspace.", s.tokens},
		{"system-prompt", "system-prompt", "system-prompt", service.Read, "", s.systemPrompt},
		{"*", "failure", "", service.Read, "", func(*visit) (any, error) {
			return nil, heartbeat.Errorf(heartbeat.CodeNotFound, "there is no page at this address")
		}},
	}
}

func protect(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		c.Response().Header().Set(echo.HeaderContentSecurityPolicy, policy)
		c.Response().Header().Set(echo.HeaderReferrerPolicy, "same-origin")
		return next(c)
	}
}

func (s *site) handler(r route) echo.HandlerFunc {
	return func(c echo.Context) error {
		who, err := s.authenticate(c)
		if heartbeat.CodeOf(err) == heartbeat.CodeUnauthorized {
			return askToSignIn(c)
		} else if err != nil {
			return s.fail(c, view{}, err)
		}
		v := &visit{Context: c, ctx: c.Request().Context(), who: who}
		page, err := s.frame(v, r)
		if err == nil {
			err = who.May(r.may)
		}
		if err == nil {
			page.Data, err = r.read(v)
		}
		if err != nil {
			return s.fail(c, page, err)
		}
		page.Title = v.title
		return s.render(c, http.StatusOK, r.template, page)
	}
}
