//! Lines, markers and text on an SVG image, in pixels from its top left.

use anyhow::Result;
use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use skewlab_net::wording::printable;

pub type Colour = RGBColor;
pub type Spot = (f64, f64);

pub const INK: Colour = RGBColor(0x22, 0x22, 0x22);
pub const GREY: Colour = RGBColor(0x77, 0x77, 0x77);
pub const FAINT: Colour = RGBColor(0xe6, 0xe6, 0xe6);
pub const SHADE: Colour = RGBColor(0xfb, 0xe3, 0xc8);

/// plotters takes whole coordinates, so it draws on a finer grid than the pixels.
const FINENESS: f64 = 4.0;

/// plotters divides a font's size by this.
const FONT_SCALE: f64 = 1.24;

#[derive(Clone, Copy)]
pub struct Pen {
    pub colour: Colour,
    pub width: f64,
    pub dashed: bool,
}

impl Pen {
    pub fn solid(colour: Colour, width: f64) -> Self {
        Self {
            colour,
            width,
            dashed: false,
        }
    }

    pub fn dashed(colour: Colour, width: f64) -> Self {
        Self {
            colour,
            width,
            dashed: true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marker {
    Circle,
    Square,
    Triangle,
    Diamond,
    Nabla,
    Cross,
    Ring,
}

/// Which part of a text lies at its spot.
#[derive(Clone, Copy)]
pub enum Anchor {
    Start,
    Middle,
    End,
    /// The middle, with the text reading upward.
    Upright,
}

/// A generous guess, as the reader's font is unknown.
pub fn text_width(text: &str, size: f64) -> f64 {
    text.chars().count() as f64 * size * 0.58
}

pub struct Canvas<'a>(DrawingArea<SVGBackend<'a>, Shift>);

impl Canvas<'_> {
    pub fn svg(size: Spot, draw: impl FnOnce(&Canvas) -> Result<()>) -> Result<String> {
        let (width, height) = fine(size);
        let mut svg = String::new();
        {
            let backend = SVGBackend::with_string(&mut svg, (width as u32, height as u32));
            let canvas = Canvas(backend.into_drawing_area());
            canvas.0.fill(&WHITE)?;
            draw(&canvas)?;
            canvas.0.present()?;
        }
        let shown = format!(r#"<svg width="{:.0}" height="{:.0}""#, size.0, size.1);
        Ok(svg.replacen(
            &format!(r#"<svg width="{width}" height="{height}""#),
            &shown,
            1,
        ))
    }

    pub fn line(&self, spots: &[Spot], pen: Pen) -> Result<()> {
        let path: Vec<_> = spots.iter().copied().map(fine).collect();
        let style = pen.colour.stroke_width((pen.width * FINENESS) as u32);
        if pen.dashed {
            let (dash, gap) = fine((5.0, 4.0));
            self.0
                .draw(&DashedPathElement::new(path, dash, gap, style))?;
        } else {
            self.0.draw(&PathElement::new(path, style))?;
        }
        Ok(())
    }

    pub fn arrow(&self, from: Spot, to: Spot, pen: Pen) -> Result<()> {
        self.line(&[from, to], pen)?;
        let heading = (to.1 - from.1).atan2(to.0 - from.0);
        let barb = |turn: f64| {
            let (sin, cos) = (heading + turn).sin_cos();
            (to.0 - 8.0 * cos, to.1 - 8.0 * sin)
        };
        self.polygon(&[to, barb(0.35), barb(-0.35)], pen.colour)
    }

    pub fn marker(&self, at: Spot, marker: Marker, r: f64, colour: Colour) -> Result<()> {
        let around = |corners: &[Spot]| -> Vec<Spot> {
            let place = |(x, y): &Spot| (at.0 + x * r, at.1 + y * r);
            corners.iter().map(place).collect()
        };
        let circle = |style| Circle::new(fine(at), (r * FINENESS) as i32, style);
        let corners: &[Spot] = match marker {
            Marker::Circle => return Ok(self.0.draw(&circle(colour.filled()))?),
            Marker::Ring => return Ok(self.0.draw(&circle(colour.stroke_width(7)))?),
            Marker::Cross => {
                let pen = Pen::solid(colour, 1.5);
                self.line(&around(&[(-1.0, -1.0), (1.0, 1.0)]), pen)?;
                return self.line(&around(&[(-1.0, 1.0), (1.0, -1.0)]), pen);
            }
            Marker::Square => &[(-0.9, -0.9), (0.9, -0.9), (0.9, 0.9), (-0.9, 0.9)],
            Marker::Triangle => &[(0.0, -1.3), (1.2, 0.9), (-1.2, 0.9)],
            Marker::Nabla => &[(0.0, 1.3), (1.2, -0.9), (-1.2, -0.9)],
            Marker::Diamond => &[(0.0, -1.3), (1.3, 0.0), (0.0, 1.3), (-1.3, 0.0)],
        };
        self.polygon(&around(corners), colour)
    }

    pub fn polygon(&self, corners: &[Spot], colour: Colour) -> Result<()> {
        let corners: Vec<_> = corners.iter().copied().map(fine).collect();
        Ok(self.0.draw(&Polygon::new(corners, colour.filled()))?)
    }

    pub fn rectangle(&self, (x, y): Spot, (width, height): Spot, colour: Colour) -> Result<()> {
        let corners = [fine((x, y)), fine((x + width, y + height))];
        Ok(self.0.draw(&Rectangle::new(corners, colour.filled()))?)
    }

    pub fn text(
        &self,
        text: &str,
        at: Spot,
        anchor: Anchor,
        size: f64,
        colour: Colour,
    ) -> Result<()> {
        let (side, turn) = match anchor {
            Anchor::Start => (HPos::Left, FontTransform::None),
            Anchor::Middle => (HPos::Center, FontTransform::None),
            Anchor::End => (HPos::Right, FontTransform::None),
            Anchor::Upright => (HPos::Center, FontTransform::Rotate270),
        };
        let font = ("Helvetica, Arial, sans-serif", size * FINENESS * FONT_SCALE).into_font();
        let style = font
            .transform(turn)
            .color(&colour)
            .pos(Pos::new(side, VPos::Center));
        Ok(self.0.draw_text(&printable(text), &style, fine(at))?)
    }

    /// Small text on a white patch, to be read over lines.
    pub fn tag(&self, text: &str, (x, y): Spot, size: f64, colour: Colour) -> Result<()> {
        let (dx, dy) = (text_width(text, size) / 2.0 + 1.0, size * 0.6);
        let patch = [fine((x - dx, y - dy)), fine((x + dx, y + dy))];
        self.0
            .draw(&Rectangle::new(patch, WHITE.mix(0.85).filled()))?;
        self.text(text, (x, y), Anchor::Middle, size, colour)
    }
}

fn fine((x, y): Spot) -> (i32, i32) {
    ((x * FINENESS).round() as i32, (y * FINENESS).round() as i32)
}
